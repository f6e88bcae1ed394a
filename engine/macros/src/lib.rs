//! Gradal's capture macros and layout derives. `docs/capture.md` is their manual, and the `twin` module of
//! `gradal-capture` explains what they generate.

mod body;
mod data;
mod function;
mod item;
mod layout;
mod marks;
mod support;

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::quote;

fn expand(result: syn::Result<Tokens>) -> TokenStream {
    result.unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Puts the attribute back among the item's others, so that their order does not matter.
fn expand_marked(name: &str, arguments: TokenStream, item: TokenStream) -> TokenStream {
    let (name, arguments, item) =
        (support::name(name), Tokens::from(arguments), Tokens::from(item));
    let attribute =
        if arguments.is_empty() { quote!(#[#name]) } else { quote!(#[#name(#arguments)]) };
    expand(syn::parse2(quote!(#attribute #item)).map(item::expand))
}

/// Lets the partial evaluator see a function, or the methods of an `impl` or a trait.
#[proc_macro_attribute]
pub fn capture(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand_marked("capture", arguments, item)
}

/// Lets captured code call a function natively. It may be `pure` or `read_only`.
#[proc_macro_attribute]
pub fn boundary(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand_marked("boundary", arguments, item)
}

/// Marks a function whose meaning the partial evaluator knows by name.
#[proc_macro_attribute]
pub fn intrinsic(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand_marked("intrinsic", arguments, item)
}

/// Captures a function whose body is one loop, with no state but the `mut` parameters.
#[proc_macro_attribute]
pub fn dispatch(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand_marked("dispatch", arguments, item)
}

/// The `&'static Callee` of the function at a path.
#[proc_macro]
pub fn twin(path: TokenStream) -> TokenStream {
    expand(syn::parse(path).map(|path| {
        let callee = support::sibling_path(&path, support::CALLEE);
        quote!(#callee(::core::marker::PhantomData))
    }))
}

/// Makes an enum one tagged scalar: a tag word and a payload word.
#[proc_macro_attribute]
pub fn tagged(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(
        syn::parse::<syn::parse::Nothing>(arguments).and_then(|_| data::tagged(syn::parse(item)?)),
    )
}

/// Lets captured code hold a struct or an enum in registers.
#[proc_macro_derive(Data)]
pub fn derive_data(item: TokenStream) -> TokenStream {
    expand(syn::parse(item).and_then(|input| data::derive(&input)))
}

/// Lets captured code read a struct or an enum in memory, and the collector trace it.
#[proc_macro_derive(Layout, attributes(untraced))]
pub fn derive_layout(item: TokenStream) -> TokenStream {
    expand(syn::parse(item).and_then(|input| layout::derive(&input)))
}
