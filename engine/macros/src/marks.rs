//! The attributes that say how captured code calls a function.

use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, ExprLit, Ident, Lit, LitStr, Meta, Token, WhereClause, WherePredicate};

use crate::support::refuse;

#[derive(Default)]
pub enum Kind {
    #[default]
    Captured,
    /// With the name of its `Meaning`.
    Boundary(&'static str),
    Intrinsic(LitStr, Vec<Expr>),
    Native,
}

#[derive(Default)]
pub struct Marks {
    pub kind: Kind,
    pub dispatch: bool,
    /// `#[capture(dyn)]`
    pub object: bool,
    /// `#[capture(library)]`, which only `gradal-capture` uses.
    pub library: bool,
    /// `#[capture(where ..)]`: what captured code needs beyond the function's own bounds.
    pub bounds: Vec<WherePredicate>,
}

impl Marks {
    /// Removes the marks from `attributes`, all of them even if one is wrong.
    pub fn take(attributes: &mut Vec<Attribute>) -> syn::Result<Marks> {
        let name = |attribute: &Attribute| {
            attribute.path().segments.last().map(|last| last.ident.to_string())
        };
        let is_mark = |attribute: &mut Attribute| {
            matches!(
                name(attribute).as_deref(),
                Some("capture" | "boundary" | "intrinsic" | "native" | "dispatch")
            )
        };
        let taken: Vec<Attribute> = attributes.extract_if(.., is_mark).collect();
        let mut marks = Marks::default();
        for attribute in &taken {
            marks.add(&name(attribute).unwrap_or_default(), attribute)?;
            if marks.dispatch && !matches!(marks.kind, Kind::Captured) {
                return refuse(attribute, "only a captured function can be `#[dispatch]`");
            }
        }
        Ok(marks)
    }

    fn add(&mut self, name: &str, attribute: &Attribute) -> syn::Result<()> {
        if name == "capture"
            && let Ok(clause) = attribute.parse_args::<WhereClause>()
        {
            self.bounds.extend(clause.predicates);
            return Ok(());
        }
        let argument = match &attribute.meta {
            Meta::Path(_) => String::new(),
            _ if name == "intrinsic" => String::new(),
            _ => attribute.parse_args_with(<Ident as syn::ext::IdentExt>::parse_any)?.to_string(),
        };
        let kind = match (name, argument.as_str()) {
            ("capture", "" | "dyn" | "library") | ("dispatch", "") => {
                self.object |= argument == "dyn";
                self.library |= argument == "library";
                self.dispatch |= name == "dispatch";
                return Ok(());
            }
            ("native", "") => Kind::Native,
            ("boundary", "") => Kind::Boundary("Boundary"),
            ("boundary", "pure") => Kind::Boundary("Pure"),
            ("boundary", "read_only") => Kind::Boundary("ReadOnly"),
            ("boundary", _) => return refuse(attribute, "a boundary can be `pure` or `read_only`"),
            ("intrinsic", _) => {
                let mut arguments = attribute
                    .parse_args_with(Punctuated::<Expr, Token![,]>::parse_terminated)?
                    .into_iter();
                let Some(Expr::Lit(ExprLit { lit: Lit::Str(name), .. })) = arguments.next() else {
                    return refuse(attribute, "expected `#[intrinsic(\"name\", constants..)]`");
                };
                Kind::Intrinsic(name, arguments.collect())
            }
            _ => return refuse(attribute, &format!("`#[{name}]` does not take `{argument}`")),
        };
        if !matches!(std::mem::replace(&mut self.kind, kind), Kind::Captured) {
            return refuse(
                attribute,
                "a function has at most one of `#[boundary]`, `#[intrinsic]` and `#[native]`",
            );
        }
        Ok(())
    }
}
