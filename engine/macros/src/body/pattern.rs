//! Patterns.
//!
//! The code keeps the author's pattern, which types the bindings. Beside it, *typing* statements take the subject apart
//! one level at a time, to learn at each part which references the pattern looks through and what it finds there.

use proc_macro2::{Span, TokenStream as Tokens};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::visit_mut::VisitMut;
use syn::{Expr, ExprPath, Ident, Pat, PatIdent, RangeLimits};

use super::control::reject_conditional;
use super::expression::{last_name, number};
use super::{ABSENT, Fact, Name, Translator, code, node};
use crate::layout::member_name;
use crate::support::{Style, refuse};

#[derive(Default)]
pub(super) struct Pattern {
    pub code: Tokens,
    pub syntax: String,
    /// Statements that need the subject.
    pub typing: Tokens,
    /// Statements that need the bindings.
    pub bindings: Tokens,
}

/// A value that is matched, in the code.
pub(super) struct Subject {
    /// A reference to it.
    pub reference: Ident,
    /// The fact of what lies behind its references, and a reference to that.
    target: Option<(Fact, Ident)>,
}

fn is_binding(pattern: &PatIdent) -> bool {
    Style::of(&pattern.ident) == Style::Lower
}

/// The name, if the pattern is nothing more.
pub(super) fn simple_binding(pattern: &Pat) -> Option<&PatIdent> {
    match pattern {
        Pat::Ident(name) if is_binding(name) && name.by_ref.is_none() && name.subpat.is_none() => {
            Some(name)
        }
        _ => None,
    }
}

/// Whether the pattern looks at the subject's variant, fields or value.
pub(super) fn is_test(pattern: &Pat) -> bool {
    match pattern {
        Pat::Ident(name) if is_binding(name) => {
            name.subpat.as_ref().is_some_and(|(_, inner)| is_test(inner))
        }
        Pat::Or(choice) => choice.cases.iter().any(is_test),
        Pat::Paren(inner) => is_test(&inner.pat),
        Pat::Wild(_) | Pat::Reference(_) => false,
        _ => true,
    }
}

/// Writes each binding as `name @ _`, which is an error if the name is really a constant's.
struct ForceBindings;

impl VisitMut for ForceBindings {
    fn visit_pat_ident_mut(&mut self, pattern: &mut PatIdent) {
        syn::visit_mut::visit_pat_ident_mut(self, pattern);
        if is_binding(pattern) && pattern.subpat.is_none() {
            pattern.subpat = Some((Default::default(), Box::new(syn::parse_quote!(_))));
        }
    }

    fn visit_field_pat_mut(&mut self, field: &mut syn::FieldPat) {
        field.colon_token = Some(Default::default());
        self.visit_pat_mut(&mut field.pat);
    }
}

impl Translator {
    pub(super) fn subject(&mut self) -> Subject {
        Subject { reference: self.temporary(), target: None }
    }

    /// The statement that finds the subject's target, unless an earlier one has.
    pub(super) fn look_into(&mut self, subject: &mut Subject, span: Span) -> Tokens {
        if subject.target.is_some() {
            return Tokens::new();
        }
        let reference = &subject.reference;
        let (fact, target) = subject.target.insert((self.fact(), self.temporary()));
        code!(span=> let #target = __gradal::site(#reference).fields_in_captured_code(#fact);)
    }

    /// Brings the pattern's names into scope.
    pub(super) fn declare_bindings(&mut self, pattern: &Pat) {
        struct Declare<'a>(&'a mut Translator, usize);

        impl Visit<'_> for Declare<'_> {
            fn visit_pat_ident(&mut self, pattern: &PatIdent) {
                let name = Name::of(&pattern.ident);
                if is_binding(pattern)
                    && !self.0.locals[self.1..].iter().any(|local| local.name == name)
                {
                    self.0.declare(&pattern.ident, pattern.mutability.is_some(), false);
                }
                syn::visit::visit_pat_ident(self, pattern);
            }
        }

        let first = self.locals.len();
        Declare(self, first).visit_pat(pattern);
    }

    /// Translates a pattern over what `reference` points to, and brings its names into scope.
    pub(super) fn pattern(
        &mut self,
        pattern: &Pat,
        reference: &Ident,
        span: Span,
    ) -> syn::Result<Pattern> {
        self.declare_bindings(pattern);
        let mut subject = Subject { reference: reference.clone(), target: None };
        self.declared_pattern(pattern, &mut subject, self.locals.len(), span)
    }

    /// Translates a pattern whose names are the last of the first `bound` locals.
    pub(super) fn declared_pattern(
        &mut self,
        pattern: &Pat,
        subject: &mut Subject,
        bound: usize,
        span: Span,
    ) -> syn::Result<Pattern> {
        let mut forced = pattern.clone();
        ForceBindings.visit_pat_mut(&mut forced);
        let mut whole = Pattern { code: forced.into_token_stream(), ..Pattern::default() };
        if is_test(pattern) {
            whole.typing = self.look_into(subject, span);
        }
        let later = self.locals.split_off(bound);
        let syntax = self.part(pattern, subject, &mut whole);
        self.locals.extend(later);
        Ok(Pattern { syntax: syntax?, ..whole })
    }

    fn part(
        &mut self,
        pattern: &Pat,
        subject: &mut Subject,
        whole: &mut Pattern,
    ) -> syn::Result<String> {
        let span = pattern.span();
        if is_test(pattern) {
            whole.typing.extend(self.look_into(subject, span));
        }
        let fact = subject.target.as_ref().map(|(fact, _)| fact.to_string()).unwrap_or_default();
        Ok(match pattern {
            Pat::Wild(_) => ABSENT.to_owned(),
            Pat::Paren(inner) => self.part(&inner.pat, subject, whole)?,
            Pat::Ident(binding) if is_binding(binding) => {
                if binding.by_ref.is_some() {
                    return refuse(
                        binding,
                        "captured code has no `ref` patterns; match on a reference instead",
                    );
                }
                let (name, fact) = (&binding.ident, self.fact());
                whole.bindings.extend(code!(span=> __gradal::value(#fact, #name);));
                let inner = binding
                    .subpat
                    .as_ref()
                    .map(|(_, inner)| self.part(inner, subject, whole))
                    .transpose()?;
                let local = self.find(name).expect("the pattern's names are declared");
                node!(
                    span,
                    "bind",
                    local.slot,
                    u8::from(local.mutable),
                    fact,
                    inner.as_deref().unwrap_or(ABSENT)
                )
            }
            Pat::Ident(PatIdent { ident, .. }) => {
                self.named(&syn::parse_quote!(#ident), &fact, subject, whole)
            }
            Pat::Path(path) => self.named(path, &fact, subject, whole),
            Pat::Or(choice) => {
                let cases = choice.cases.iter().map(|case| self.part(case, subject, whole));
                node!(span, "alternatives", cases.collect::<syn::Result<Vec<_>>>()?.join(" "))
            }
            Pat::Reference(reference) if reference.mutability.is_none() => {
                let mut inner = self.subject();
                let (outer, own) = (&subject.reference, &inner.reference);
                whole.typing.extend(code!(span=> let #own = __gradal::reference(*#outer);));
                node!(span, "&", self.part(&reference.pat, &mut inner, whole)?)
            }
            Pat::Lit(literal) => {
                node!(span, "is", fact, self.bound(&Expr::Lit(literal.clone()), subject, whole)?)
            }
            Pat::Range(range) => {
                let mut bound = |end: &Option<Box<Expr>>| {
                    end.as_ref()
                        .map_or(Ok(ABSENT.to_owned()), |end| self.bound(end, subject, whole))
                };
                let inclusive = u8::from(matches!(range.limits, RangeLimits::Closed(_)));
                node!(span, "between", fact, bound(&range.start)?, bound(&range.end)?, inclusive)
            }
            Pat::Tuple(tuple) => node!(
                span,
                "variant",
                fact,
                ABSENT,
                self.positional(None, &tuple.elems, subject, whole)?
            ),
            Pat::TupleStruct(tuple) => {
                let path = ExprPath {
                    attrs: Vec::new(),
                    qself: tuple.qself.clone(),
                    path: tuple.path.clone(),
                };
                node!(
                    span,
                    "variant",
                    fact,
                    last_name(&tuple.path).unraw(),
                    self.positional(Some(&path), &tuple.elems, subject, whole)?
                )
            }
            Pat::Struct(structure) => {
                let path = ExprPath {
                    attrs: Vec::new(),
                    qself: structure.qself.clone(),
                    path: structure.path.clone(),
                };
                let mut fields = Vec::new();
                for field in &structure.fields {
                    reject_conditional(&field.attrs)?;
                    let member = &field.member;
                    let select = |own: &Ident| quote!(#path { #member: #own, .. });
                    fields.extend(self.field(
                        &member_name(member),
                        &field.pat,
                        select,
                        subject,
                        whole,
                    )?);
                }
                node!(span, "variant", fact, last_name(&structure.path).unraw(), fields.join(" "))
            }
            _ => return refuse(pattern, "this pattern is outside the subset that can be captured"),
        })
    }

    /// A variant without fields, or a constant.
    fn named(
        &mut self,
        path: &ExprPath,
        fact: &str,
        subject: &Subject,
        whole: &mut Pattern,
    ) -> String {
        let name = last_name(&path.path);
        let span = name.span();
        let is_letter = path.path.segments.len() > 1 && name.to_string().len() == 1;
        if Style::of(name) == Style::Camel || is_letter {
            return node!(span, "variant", fact, name.unraw());
        }
        node!(span, "is", fact, self.pattern_constant(path, span, subject, whole))
    }

    fn pattern_constant(
        &mut self,
        path: &ExprPath,
        span: Span,
        subject: &Subject,
        whole: &mut Pattern,
    ) -> String {
        let (constant, target) =
            (self.constant(span, path), subject.target.as_ref().map(|(_, target)| target));
        let code = constant.code;
        whole.typing.extend(code!(span=> __gradal::same(*#target, #code);));
        constant.syntax
    }

    /// A literal or a constant that the subject is compared with.
    fn bound(
        &mut self,
        bound: &Expr,
        subject: &Subject,
        whole: &mut Pattern,
    ) -> syn::Result<String> {
        match (number(bound), bound) {
            (Some(words), _) => Ok(node!(bound.span(), "number", words)),
            (None, Expr::Path(path)) => {
                Ok(self.pattern_constant(path, path.span(), subject, whole))
            }
            _ => refuse(bound, "captured patterns compare numbers, characters and booleans only"),
        }
    }

    fn positional<'p>(
        &mut self,
        path: Option<&ExprPath>,
        members: impl IntoIterator<Item = &'p Pat>,
        subject: &Subject,
        whole: &mut Pattern,
    ) -> syn::Result<String> {
        let members: Vec<&Pat> = members.into_iter().collect();
        let rest = members.iter().position(|member| matches!(member, Pat::Rest(_)));
        let mut fields = Vec::new();
        for (index, member) in members.iter().enumerate().filter(|&(index, _)| Some(index) != rest)
        {
            let name = if rest.is_some_and(|rest| index > rest) {
                format!("-{}", members.len() - index)
            } else {
                index.to_string()
            };
            let select = |own: &Ident| {
                let slot = |other| {
                    if other == index {
                        quote!(#own)
                    } else if Some(other) == rest {
                        quote!(..)
                    } else {
                        quote!(_)
                    }
                };
                let slots = (0..members.len()).map(slot);
                quote!(#path(#(#slots,)*))
            };
            fields.extend(self.field(&name, member, select, subject, whole)?);
        }
        Ok(fields.join(" "))
    }

    /// `name pattern`, unless the pattern is `_`. `select` makes the pattern that binds only this field.
    fn field(
        &mut self,
        name: &str,
        pattern: &Pat,
        select: impl FnOnce(&Ident) -> Tokens,
        subject: &Subject,
        whole: &mut Pattern,
    ) -> syn::Result<Option<String>> {
        if let Pat::Wild(_) = pattern {
            return Ok(None);
        }
        let mut inner = self.subject();
        if simple_binding(pattern).is_none() {
            let (selector, target) =
                (select(&inner.reference), subject.target.as_ref().map(|(_, target)| target));
            whole.typing.extend(code!(pattern.span()=> let #selector = #target else { loop {} };));
        }
        self.part(pattern, &mut inner, whole).map(|syntax| Some(format!("{name} {syntax}")))
    }
}
