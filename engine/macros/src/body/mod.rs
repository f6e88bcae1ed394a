//! Translates a function's body twice in one walk: into the *syntax* that the recorder reads, and into the dead *code*
//! from which rustc infers the facts that the syntax refers to by number.

mod call;
mod control;
mod expression;
mod pattern;

use std::collections::HashSet;
use std::fmt::Write;

use proc_macro2::{Span, TokenStream as Tokens};
use quote::{ToTokens, quote};
use syn::visit_mut::VisitMut;
use syn::{Block, Expr, FnArg, Ident, Lifetime, Pat, ReturnType, Signature, Stmt, Type};

use crate::support::{line_of, name, ours, overflow_checks, refuse};

/// The translation of one piece of the body.
struct Piece {
    code: Tokens,
    syntax: String,
}

/// `(head item..)`, for the source at `span`.
macro_rules! node {
    ($span:expr, $head:expr $(, $item:expr)* $(,)?) => {
        $crate::body::tree($span, $head, &[$(&$item),*])
    };
}
use node;

/// Like `quote!`, with errors placed at `span`.
macro_rules! code {
    ($span:expr => $($tokens:tt)*) => {
        quote::quote_spanned!($crate::support::ours($span)=> $($tokens)*)
    };
}
use code;

/// Stands in the syntax for a part that is absent.
const ABSENT: &str = "_";

/// Starts a number that [`Translator::finish_syntax`] rewrites: a line, or a fact.
const LINE: char = '\u{1}';
const FACT: char = '\u{2}';

/// A space that must stay.
const SPACE: char = '\u{3}';

fn tree(span: Span, head: &str, items: &[&dyn std::fmt::Display]) -> String {
    let mut text = format!("({head}{LINE}{}", line_of(span));
    items.iter().try_for_each(|item| write!(text, " {item}")).expect("writing to a string");
    text + ")"
}

/// A message, as `"length:text`. Its spaces are hidden from [`Translator::finish_syntax`] until then.
fn word(message: &str) -> String {
    let message = message.replace(char::is_control, " ").replace(' ', &SPACE.to_string());
    format!("\"{}:{message}", message.len())
}

/// A fact: its number in the syntax, and its probe in the code.
#[derive(Clone)]
struct Fact(usize, Ident);

impl std::fmt::Display for Fact {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{FACT}{}", self.0)
    }
}

impl ToTokens for Fact {
    fn to_tokens(&self, tokens: &mut Tokens) {
        self.1.to_tokens(tokens);
    }
}

/// The probes that one stretch of code declares. rustc revisits every open question about a type at each step, so
/// declaring all probes at the top would make a long function quadratic.
#[derive(Default)]
struct Group {
    facts: Vec<Fact>,
    /// Statements that need the types of the whole stretch.
    deferred: Tokens,
}

/// A local's or a label's name. Two names that a `macro_rules!` keeps apart differ in their context.
#[derive(PartialEq)]
struct Name {
    text: String,
    context: String,
}

impl Name {
    fn of(ident: &Ident) -> Name {
        // The stable interface shows a span's hygiene only here, as `#context bytes(..)`.
        let span = format!("{:?}", ident.span());
        Name {
            text: ident.to_string(),
            context: span
                .split(' ')
                .next()
                .filter(|word| word.starts_with('#'))
                .unwrap_or("")
                .to_owned(),
        }
    }

    /// The position of what `ident` means among `names`, of which later ones shadow earlier ones.
    fn resolve<'a>(
        ident: &Ident,
        names: impl DoubleEndedIterator<Item = Option<&'a Name>> + ExactSizeIterator + Clone,
    ) -> Option<usize> {
        let wanted = Name::of(ident);
        let exact = names.clone().rposition(|name| name == Some(&wanted));
        exact.or_else(|| {
            names.clone().rposition(|name| name.is_some_and(|name| name.text == wanted.text))
        })
    }
}

struct Local {
    name: Name,
    slot: usize,
    mutable: bool,
    /// Known not to be a pointer, so that nothing coerces it or to it.
    plain: bool,
}

/// A loop or a labelled block.
struct Scope {
    label: Option<Name>,
    is_loop: bool,
    coerces: bool,
}

#[derive(Default)]
struct Translator {
    /// Those in scope, oldest first.
    locals: Vec<Local>,
    slots: usize,
    scopes: Vec<Scope>,
    facts: usize,
    temporaries: usize,
    group: Group,
    /// Whether this is inside an `unsafe` block or function.
    is_unsafe: bool,
    /// The methods, with the locals that they were called on, that are known not to be hidden.
    unhidden: HashSet<(Ident, usize)>,
    /// The facts of each table, which one probe in live code carries out of the dead code.
    tables: Vec<Vec<usize>>,
    /// The function's own lifetimes. Its sibling may lack the bounds that the parameters imply, so they are left to
    /// inference.
    lifetimes: Vec<Lifetime>,
    /// `None` for `!`.
    result: Option<Type>,
}

/// An expression for the function's `Body`.
pub fn translate(
    signature: &Signature,
    block: &Block,
    dispatch: bool,
    hidden: &Tokens,
) -> syn::Result<Tokens> {
    if dispatch && !matches!(&block.stmts[..], [Stmt::Expr(Expr::Loop(_), _)]) {
        return refuse(
            &signature.ident,
            "the body of a `#[dispatch]` function is one `loop` and nothing else",
        );
    }
    let lifetimes =
        signature.generics.lifetimes().map(|parameter| parameter.lifetime.clone()).collect();
    let mut translator =
        Translator { lifetimes, slots: signature.inputs.len(), ..Translator::default() };
    translator.is_unsafe = signature.unsafety.is_some();
    translator.result = match &signature.output {
        ReturnType::Default => Some(syn::parse_quote!(())),
        ReturnType::Type(_, ty) if matches!(**ty, Type::Never(_)) => None,
        ReturnType::Type(_, ty) => Some(translator.erase(ty)),
    };

    let (mut parameters, mut statements) = (Tokens::new(), Vec::new());
    for (slot, input) in signature.inputs.iter().enumerate() {
        let (ident, mutable, ty) = match input {
            FnArg::Receiver(receiver) => {
                let mutable = receiver.reference.is_none() && receiver.mutability.is_some();
                (Ident::from(receiver.self_token), mutable, &receiver.ty)
            }
            FnArg::Typed(typed) => match pattern::simple_binding(&typed.pat) {
                Some(binding) => (binding.ident.clone(), binding.mutability.is_some(), &typed.ty),
                None if matches!(*typed.pat, Pat::Wild(_)) => continue,
                None if dispatch => {
                    return refuse(
                        &typed.pat,
                        "the parameters of a `#[dispatch]` function are plain names",
                    );
                }
                None => {
                    let (whole, pattern) = (translator.temporary(), &typed.pat);
                    statements.push(Stmt::Local(control::local(pattern, &whole)));
                    (whole, false, &typed.ty)
                }
            },
        };
        let (variable, erased) = (variable(&ident), translator.erase(ty));
        parameters.extend(quote!(let #variable: #erased = __gradal::any();));
        translator.locals.push(Local {
            name: Name::of(&ident),
            slot,
            mutable,
            plain: !may_be_pointer(ty),
        });
    }

    let span = signature.ident.span();
    let body = translator.block_of(
        statements.iter().chain(&block.stmts),
        block.brace_token.span.close(),
        translator.result_coerces(),
    )?;
    let (keyword, code) = (translator.is_unsafe.then(|| quote!(unsafe)), &body.code);
    let returned = translator.returning(span, &quote!(#keyword #code));
    let Group { facts, deferred } = std::mem::take(&mut translator.group);
    let declarations = translator.declare_probes(&facts);
    let syntax = translator.finish_syntax(&node!(span, "function", translator.slots, body.syntax));
    let (tables, overflow_checks): (Vec<_>, _) =
        ((0..translator.tables.len()).map(table).collect(), overflow_checks());
    Ok(quote!({
        #(let #tables = __gradal::probe();)*
        if false {
            loop {}
            use __gradal::prelude::*;
            #declarations #parameters #returned; #deferred
        }
        __gradal::Body {
            syntax: #syntax,
            facts: ::std::vec![#(__gradal::table(#tables)),*],
            overflow_checks: #overflow_checks,
            hidden: #hidden,
        }
    }))
}

fn table(index: usize) -> Ident {
    name(&format!("table{index}"))
}

/// The name of a local in the code, where `self` is not available.
fn variable(ident: &Ident) -> Ident {
    if ident == "self" { Ident::new("this", ours(ident.span())) } else { ident.clone() }
}

/// Whether a coercion could produce a value of this type, or one inside it. An alias that hides a pointer is missed;
/// the recorder then reports the conversion.
fn may_be_pointer(ty: &Type) -> bool {
    ty.to_token_stream().to_string().contains(['&', '*'])
}

impl Translator {
    fn temporary(&mut self) -> Ident {
        self.temporaries += 1;
        name(&format!("temporary{}", self.temporaries))
    }

    fn fact(&mut self) -> Fact {
        let fact = Fact(self.facts, name(&format!("fact{}", self.facts)));
        self.group.facts.push(fact.clone());
        self.facts += 1;
        fact
    }

    /// Translates an expression whose probes are declared right before it.
    fn grouped(
        &mut self,
        translate: impl FnOnce(&mut Self) -> syn::Result<Piece>,
    ) -> syn::Result<Piece> {
        const WORTHWHILE: usize = 12;
        let outer = std::mem::take(&mut self.group);
        let piece = translate(self)?;
        let Group { facts, deferred } = std::mem::replace(&mut self.group, outer);
        if facts.len() < WORTHWHILE {
            self.group.facts.extend(facts);
            self.group.deferred.extend(deferred);
            return Ok(piece);
        }
        let (declarations, code) = (self.declare_probes(&facts), piece.code);
        Ok(Piece { code: quote!({ #declarations __gradal::first(#code, { #deferred }) }), ..piece })
    }

    /// Statements that declare the probes of `facts` as the members of new tables.
    fn declare_probes(&mut self, facts: &[Fact]) -> Tokens {
        const WIDTH: usize = 32;
        let declare = |members: &[Fact]| {
            let (whole, split) =
                (table(self.tables.len()), name(&format!("split{}", members.len())));
            self.tables.push(members.iter().map(|fact| fact.0).collect());
            quote!(let (#(#members,)*) = __gradal::#split(#whole);)
        };
        facts.chunks(WIDTH).map(declare).collect()
    }

    /// Numbers the facts by their place in the tables, and leaves out repeated lines and needless spaces.
    fn finish_syntax(&self, draft: &str) -> String {
        let mut places = vec![0; self.facts];
        self.tables.iter().flatten().enumerate().for_each(|(place, &fact)| places[fact] = place);
        let (mut text, mut line, mut rest) = (String::new(), 0, draft);
        while let Some(character) = rest.chars().next() {
            rest = &rest[character.len_utf8()..];
            if let LINE | FACT = character {
                let digits;
                (digits, rest) = rest.split_at(rest.find([' ', ')']).expect("a tree is closed"));
                let number: usize = digits.parse().expect("a number");
                if character == FACT {
                    text += &places[number].to_string();
                } else if std::mem::replace(&mut line, number) != number {
                    text += &format!("@{number}");
                }
            } else if character != ' '
                || !(text.ends_with(')') || rest.starts_with([' ', '(', ')']))
            {
                text.push(if character == SPACE { ' ' } else { character });
            }
        }
        text
    }

    fn find(&self, ident: &Ident) -> Option<&Local> {
        Name::resolve(ident, self.locals.iter().map(|local| Some(&local.name)))
            .map(|index| &self.locals[index])
    }

    /// Brings a new local into scope.
    fn declare(&mut self, ident: &Ident, mutable: bool, plain: bool) -> usize {
        self.locals.push(Local { name: Name::of(ident), slot: self.slots, mutable, plain });
        self.slots += 1;
        self.slots - 1
    }

    /// Forgets afterwards the locals that `translate` declares.
    fn scoped<T>(&mut self, translate: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.locals.len();
        let result = translate(self);
        self.locals.truncate(outer);
        result
    }

    fn erase(&self, ty: &Type) -> Type {
        struct Erase<'a>(&'a [Lifetime]);

        impl VisitMut for Erase<'_> {
            fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
                if self.0.iter().any(|own| own.ident == lifetime.ident) {
                    *lifetime = Lifetime::new("'_", lifetime.span());
                }
            }

            /// In a `fn` type, `'_` would be a new lifetime of its own.
            fn visit_type_bare_fn_mut(&mut self, _: &mut syn::TypeBareFn) {}
        }

        let mut ty = ty.clone();
        Erase(&self.lifetimes).visit_type_mut(&mut ty);
        ty
    }

    fn result_coerces(&self) -> bool {
        self.result.as_ref().is_some_and(may_be_pointer)
    }

    /// A statement that gives `value` the function's result type.
    fn returning(&self, span: Span, value: &Tokens) -> Tokens {
        match &self.result {
            Some(ty) => code!(span=> let _result: #ty = #value),
            None => value.clone(),
        }
    }
}
