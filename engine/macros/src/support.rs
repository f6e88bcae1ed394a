//! Names, spans and small pieces of generated code.

use proc_macro2::{Span, TokenStream as Tokens};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Error, ExprPath, Ident, PathArguments};

/// The sibling that has a function's signature, so that rustc resolves and types calls to it as it does the real ones.
pub const TWIN: &str = "__twin";
/// The sibling that gives the function's `Callee`.
pub const CALLEE: &str = "__callee";

/// A span that errors place at `span`, but that names and lints treat as the macro's.
pub fn ours(span: Span) -> Span {
    Span::mixed_site().located_at(span)
}

pub fn name(text: &str) -> Ident {
    Ident::new(text, Span::mixed_site())
}

/// The module through which generated code names everything.
pub fn private() -> Tokens {
    quote!(::gradal_framework::__private)
}

pub fn refuse<T>(tokens: impl ToTokens, message: &str) -> syn::Result<T> {
    Err(Error::new_spanned(tokens, message))
}

/// The name of a method's sibling.
pub fn sibling(prefix: &str, method: &Ident) -> Ident {
    Ident::new(&format!("{prefix}_{}", method.unraw()), ours(method.span()))
}

/// The path of a function's sibling. Those of a free function belong to an empty struct of the same name, which every
/// `use` of the function brings along.
pub fn sibling_path(function: &ExprPath, prefix: &str) -> Tokens {
    let mut path = ExprPath { attrs: Vec::new(), ..function.clone() };
    let associated = is_associated(&path);
    let last = path.path.segments.last_mut().expect("a path has a segment");
    if associated {
        last.ident = sibling(prefix, &last.ident);
        return path.into_token_stream();
    }
    let (span, arguments) =
        (ours(last.ident.span()), std::mem::replace(&mut last.arguments, PathArguments::None));
    let member = Ident::new(prefix, span);
    quote_spanned!(span=> #path::#member #arguments)
}

/// Whether the path leads through a type, not a module.
pub fn is_associated(path: &ExprPath) -> bool {
    const PRIMITIVES: [&str; 15] = [
        "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f32", "f64",
        "bool", "char", "str",
    ];
    let owner = path.path.segments.iter().nth_back(1).map(|segment| &segment.ident);
    path.qself.is_some()
        || owner.is_some_and(|owner| {
            Style::of(owner) != Style::Lower || PRIMITIVES.iter().any(|name| owner == name)
        })
}

/// How a name is written, which by Rust's conventions tells what it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Lower,
    Camel,
    Capitals,
}

impl Style {
    pub fn of(name: &Ident) -> Style {
        let text = name.unraw().to_string();
        if !text.trim_start_matches('_').starts_with(char::is_uppercase) {
            Style::Lower
        } else if text.contains(char::is_lowercase) {
            Style::Camel
        } else {
            Style::Capitals
        }
    }
}

/// `(a, (b, ()))`, as a value, a pattern or a type.
pub fn nest<T: ToTokens>(
    items: impl IntoIterator<Item = T, IntoIter: DoubleEndedIterator>,
) -> Tokens {
    items.into_iter().rfold(quote!(()), |rest, item| quote!((#item, #rest)))
}

/// Never zero, as the recorder tells trees from leaves by their lines.
pub fn line_of(span: Span) -> usize {
    span.unwrap().line().max(1)
}

/// Silences every lint that generated code could raise in the author's crate.
pub fn quiet() -> Tokens {
    quote!(#[allow(warnings, clippy::all, clippy::pedantic, clippy::restriction)])
}

/// Whether the crate that is being compiled checks for overflow. No stable `cfg` says so, but a macro runs inside
/// rustc, where the setting is either an argument or else follows `debug_assertions`.
pub fn overflow_checks() -> Tokens {
    let setting = |argument: std::ffi::OsString| {
        let argument = argument.to_str()?.replace('_', "-");
        let option = argument
            .strip_prefix("-C")
            .or(argument.strip_prefix("--codegen="))
            .unwrap_or(&argument);
        match option.strip_prefix("overflow-checks")? {
            "" | "=y" | "=yes" | "=on" | "=true" => Some(true),
            "=n" | "=no" | "=off" | "=false" => Some(false),
            _ => None,
        }
    };
    std::env::args_os()
        .rev()
        .find_map(setting)
        .map_or_else(|| quote!(cfg!(debug_assertions)), |on| quote!(#on))
}
