//! Calls of functions, methods, `fn` pointers and the macros that the subset knows.

use proc_macro2::{Span, TokenStream as Tokens};
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{
    Expr, ExprCall, ExprMethodCall, ExprPath, Ident, Lit, Macro, Pat, Token, parse_quote_spanned,
};

use super::expression::{last_name, unwrapped};
use super::{ABSENT, Fact, Piece, Translator, code, node, word};
use crate::support::{Style, TWIN, is_associated, nest, ours, refuse, sibling, sibling_path};

/// The free functions of `core` that the recorder knows, by module and name.
const STANDARD: [(&str, &str); 7] = [
    ("ptr", "eq"),
    ("ptr", "from_ref"),
    ("ptr", "slice_from_raw_parts"),
    ("slice", "from_raw_parts"),
    ("mem", "transmute"),
    ("hint", "cold_path"),
    ("hint", "assert_unchecked"),
];

fn trap(span: Span, message: &str) -> Piece {
    Piece { code: code!(span=> (loop {})), syntax: node!(span, "trap", word(message)) }
}

impl Translator {
    pub(super) fn is_constructor(&self, function: &Expr) -> bool {
        let Expr::Path(path) = unwrapped(function) else { return false };
        // A variant may be a single capital, and a constant is rarely called through a type.
        let name = last_name(&path.path);
        Style::of(name) == Style::Camel
            || Style::of(name) == Style::Capitals && name.to_string().len() <= 3
    }

    fn arguments(
        &mut self,
        arguments: &Punctuated<Expr, Token![,]>,
        coerces: bool,
    ) -> syn::Result<(Vec<Tokens>, String)> {
        let pieces = arguments.iter().map(|argument| {
            self.expression(argument, coerces).map(|piece| (piece.code, piece.syntax))
        });
        let (code, syntax): (Vec<_>, Vec<_>) = pieces.collect::<syn::Result<_>>()?;
        Ok((code, syntax.join(" ")))
    }

    pub(super) fn call(&mut self, call: &ExprCall, span: Span) -> syn::Result<Piece> {
        let path = match unwrapped(&call.func) {
            Expr::Path(path) if self.local_at(&call.func).is_none() => path,
            _ => return self.indirect_call(call, span),
        };
        let name = last_name(&path.path).unraw();
        if self.is_constructor(&call.func) {
            let (code, syntax) = self.positional_fields(&call.args, true)?;
            return Ok(self.typed(span, code!(span=> #path(#(#code),*)), |fact| {
                node!(span, "make", fact, name, ABSENT, syntax)
            }));
        }
        if Style::of(&name) == Style::Capitals {
            return self.indirect_call(call, span);
        }
        if let Some(piece) = self.standard_call(call, path, span)? {
            return Ok(piece);
        }
        let (fact, twin, (code, syntax)) =
            (self.fact(), sibling_path(path, TWIN), self.arguments(&call.args, true)?);
        Ok(Piece {
            code: code!(span=> __gradal::call(#fact, #twin(#(#code),*))),
            syntax: node!(span, "call", fact, name, syntax),
        })
    }

    fn standard_call(
        &mut self,
        call: &ExprCall,
        path: &ExprPath,
        span: Span,
    ) -> syn::Result<Option<Piece>> {
        if is_associated(path) {
            return Ok(None);
        }
        let name = last_name(&path.path);
        let module = path.path.segments.iter().nth_back(1).map(|segment| segment.ident.to_string());
        let (module, function) = match (module.as_deref(), name.to_string().as_str()) {
            (None | Some("mem"), "size_of" | "align_of") | (Some("ptr"), "null" | "null_mut")
                if call.args.is_empty() =>
            {
                return Ok(Some(self.constant(span, code!(span=> const { #call }))));
            }
            (None | Some("hint"), "unreachable_unchecked") => {
                return Ok(Some(trap(span, "entered unreachable code")));
            }
            (None, "cold_path") => ("hint", "cold_path"),
            (Some(module), function)
                if let Some(known) =
                    STANDARD.iter().find(|known| **known == (module, function)) =>
            {
                *known
            }
            _ => return Ok(None),
        };
        let (module, (code, syntax)) =
            (Ident::new(module, ours(span)), self.arguments(&call.args, true)?);
        let code = code!(span=> {
            let function = #path;
            __gradal::same(function, ::core::#module::#name);
            function(#(#code),*)
        });
        Ok(Some(self.typed(span, code, |fact| node!(span, "standard", fact, function, syntax))))
    }

    /// The closure is the native form of the call, and the probes carry the arguments' types to it.
    fn indirect_call(&mut self, call: &ExprCall, span: Span) -> syn::Result<Piece> {
        let (fact, Piece { code: pointer, syntax: place }) = (self.fact(), self.place(&call.func)?);
        let (code, syntax) = self.arguments(&call.args, true)?;
        let (function, names) =
            (self.temporary(), code.iter().map(|_| self.temporary()).collect::<Vec<_>>());
        let (list, types) =
            (nest(&names), nest(names.iter().map(|name| quote!(__gradal::untie(#name)))));
        let code = code!(span=> ({
            let #function = #pointer;
            #(let #names = __gradal::probe();)*
            __gradal::indirect(
                #fact,
                #function,
                #function(#(__gradal::tie(#names, #code)),*),
                #types,
                |(__gradal::Code(#function), #list)| #function(#(#names),*),
            )
        }));
        Ok(Piece { code, syntax: node!(span, "indirect", fact, ABSENT, place, syntax) })
    }

    pub(super) fn method_call(&mut self, call: &ExprMethodCall, span: Span) -> syn::Result<Piece> {
        let (fact, Piece { code: place, syntax: place_syntax }) =
            (self.fact(), self.place(&call.receiver)?);
        if !self.may_be_in_memory(&call.receiver) {
            self.group.deferred.extend(code!(span=> __gradal::unborrowed(#fact);));
        }
        self.check_not_hidden(call, &fact, span);
        let (code, syntax) = self.arguments(&call.args, true)?;
        let (receiver, twin, turbofish) =
            (self.temporary(), sibling(TWIN, &call.method), &call.turbofish);
        let code = code!(span=> ({
            let #receiver = &#place;
            __gradal::call_site(#receiver, (*#receiver).#twin #turbofish(#(#code),*)).receiver_in_captured_code(#fact)
        }));
        Ok(Piece {
            code,
            syntax: node!(span, "method", fact, call.method.unraw(), place_syntax, syntax),
        })
    }

    /// The twin is found as the method is, except where a method without a twin comes first. To make that an error,
    /// ask each earlier type for the method while a trait offers one there as the last resort.
    fn check_not_hidden(&mut self, call: &ExprMethodCall, fact: &Fact, span: Span) {
        let (method, local) = (&call.method, self.local_at(&call.receiver).map(|local| local.slot));
        let every_type_has_it = method == "into" || method == "try_into";
        if every_type_has_it
            || local.is_some_and(|slot| !self.unhidden.insert((method.clone(), slot)))
        {
            return;
        }
        let none = code!(span=> __gradal::NoMethodWithoutTwinComesFirst);
        self.group.deferred.extend(code! {span=> {
            let (first, last, passed) = __gradal::suspects(#fact);
            {
                trait LastResort { fn #method(&mut self) -> #none { #none } }
                impl<T: ?::core::marker::Sized> LastResort for T {}
                let _: [#none; 2] = [(*first).#method(), (*last).#method()];
            }
            {
                trait LastResort: ::core::marker::Sized { fn #method(self) -> #none { #none } }
                impl<T> LastResort for T {}
                let _: #none = (*passed).#method();
            }
        }});
    }

    pub(super) fn macro_call(&mut self, call: &Macro) -> syn::Result<Piece> {
        let (name, span) = (last_name(&call.path).to_string(), last_name(&call.path).span());
        let arguments = || call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        match name.strip_prefix("debug_").unwrap_or(&name) {
            "panic" | "unreachable" | "unimplemented" => Ok(match arguments()?.first() {
                Some(Expr::Lit(syn::ExprLit { lit: Lit::Str(message), .. })) => {
                    trap(span, &message.value())
                }
                _ if name == "unreachable" => trap(span, "entered unreachable code"),
                _ => trap(span, "explicit panic"),
            }),
            "cfg" | "line" | "file" | "offset_of" | "concat" | "stringify" => {
                Ok(self.constant(span, call))
            }
            "matches" => {
                let (value, pattern, guard) = call.parse_body_with(parse_matches)?;
                self.scoped(|this| {
                    let Piece { mut code, mut syntax } = this.test(&pattern, &value, span)?;
                    if let Some(guard) = guard {
                        let guard = this.condition(&guard)?;
                        code.extend([code!(span=> &&), guard.code]);
                        syntax = node!(span, "and", syntax, guard.syntax);
                    }
                    Ok(Piece { code: code!(span=> (if #code { true } else { false })), syntax })
                })
            }
            kind @ ("assert" | "assert_eq" | "assert_ne") => {
                let arguments: Vec<Expr> = arguments()?.into_iter().collect();
                let holds: Expr = match (kind, &arguments[..]) {
                    ("assert", [condition, ..]) => condition.clone(),
                    ("assert_eq", [left, right, ..]) => {
                        parse_quote_spanned!(span=> (#left) == (#right))
                    }
                    (_, [left, right, ..]) => parse_quote_spanned!(span=> (#left) != (#right)),
                    _ => return refuse(call, "the assertion lacks an argument"),
                };
                let Piece { code, syntax } = self.expression(&holds, false)?;
                let syntax =
                    node!(span, "if", syntax, ABSENT, trap(span, "assertion failed").syntax);
                let piece = Piece { code: code!(span=> (if #code {})), syntax };
                Ok(if name == kind { piece } else { self.when_debugging(span, piece) })
            }
            _ => refuse(
                &call.path,
                "captured code cannot see inside this macro; let a macro generate the whole function",
            ),
        }
    }

    fn when_debugging(&mut self, span: Span, statement: Piece) -> Piece {
        let (Piece { code: enabled, syntax }, code) =
            (self.constant(span, quote!(cfg!(debug_assertions))), statement.code);
        Piece {
            code: code!(span=> (if #enabled { #code })),
            syntax: node!(span, "if", syntax, statement.syntax, ABSENT),
        }
    }
}

fn parse_matches(input: ParseStream) -> syn::Result<(Expr, Pat, Option<Expr>)> {
    let value = input.parse()?;
    input.parse::<Token![,]>()?;
    let pattern = Pat::parse_multi_with_leading_vert(input)?;
    let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse()).transpose()?;
    input.parse::<Option<Token![,]>>()?;
    Ok((value, pattern, guard))
}
