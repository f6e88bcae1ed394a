//! Blocks, branches and loops.

use proc_macro2::{Span, TokenStream as Tokens};
use quote::{ToTokens, quote};
use syn::{
    Attribute, BinOp, Block, Expr, ExprForLoop, ExprIf, ExprMatch, Ident, Item, Label, Lifetime,
    Pat, RangeLimits, Stmt,
};

use super::expression::{position, unwrapped};
use super::pattern::simple_binding;
use super::{ABSENT, Name, Piece, Scope, Translator, code, may_be_pointer, node};
use crate::support::refuse;

/// `let pattern = value;`
pub(super) fn local(pattern: &Pat, value: &Ident) -> syn::Local {
    let value = syn::parse_quote!(#value);
    syn::Local {
        attrs: Vec::new(),
        let_token: syn::token::Let(syn::spanned::Spanned::span(pattern)),
        pat: pattern.clone(),
        init: Some(syn::LocalInit {
            eq_token: Default::default(),
            expr: Box::new(value),
            diverge: None,
        }),
        semi_token: Default::default(),
    }
}

pub(super) fn reject_conditional(attributes: &[Attribute]) -> syn::Result<()> {
    match attributes
        .iter()
        .find(|attribute| attribute.path().is_ident("cfg") || attribute.path().is_ident("cfg_attr"))
    {
        Some(attribute) => {
            refuse(attribute, "captured code cannot have `#[cfg]` inside; use `if cfg!(..)`")
        }
        None => Ok(()),
    }
}

/// The attributes of an expression that stands as a statement are its first tokens.
fn check_statement_attributes(expression: &Expr) -> syn::Result<()> {
    let mut leftmost = expression;
    loop {
        let (attributes, inner) = match leftmost {
            Expr::Assign(inner) => (&inner.attrs, Some(&inner.left)),
            Expr::Binary(inner) => (&inner.attrs, Some(&inner.left)),
            Expr::Block(inner) => (&inner.attrs, None),
            Expr::Break(inner) => (&inner.attrs, None),
            Expr::Call(inner) => (&inner.attrs, None),
            Expr::Continue(inner) => (&inner.attrs, None),
            Expr::Field(inner) => (&inner.attrs, None),
            Expr::ForLoop(inner) => (&inner.attrs, None),
            Expr::If(inner) => (&inner.attrs, None),
            Expr::Loop(inner) => (&inner.attrs, None),
            Expr::Macro(inner) => (&inner.attrs, None),
            Expr::Match(inner) => (&inner.attrs, None),
            Expr::MethodCall(inner) => (&inner.attrs, None),
            Expr::Paren(inner) => (&inner.attrs, None),
            Expr::Path(inner) => (&inner.attrs, None),
            Expr::Return(inner) => (&inner.attrs, None),
            Expr::Try(inner) => (&inner.attrs, None),
            Expr::Unsafe(inner) => (&inner.attrs, None),
            Expr::While(inner) => (&inner.attrs, None),
            _ => return Ok(()),
        };
        reject_conditional(attributes)?;
        let Some(inner) = inner else { return Ok(()) };
        leftmost = inner;
    }
}

fn explodes(attributes: &[Attribute]) -> u8 {
    attributes.iter().any(|attribute| attribute.path().is_ident("explode")).into()
}

impl Translator {
    pub(super) fn control(
        &mut self,
        expression: &Expr,
        span: Span,
        coerces: bool,
    ) -> syn::Result<Piece> {
        let Piece { code, syntax } = match expression {
            Expr::Block(syn::ExprBlock { label: None, block, .. }) => self.block(block, coerces)?,
            Expr::Block(syn::ExprBlock { label, block, .. }) => {
                let Piece { code, syntax } =
                    self.within(label, false, coerces, |this| this.block(block, coerces))?;
                Piece { code: quote!(#label #code), syntax: node!(span, "labelled", syntax) }
            }
            Expr::Unsafe(block) => {
                let outer = std::mem::replace(&mut self.is_unsafe, true);
                let piece = self.block(&block.block, coerces)?;
                self.is_unsafe = outer;
                piece
            }
            Expr::If(branch) => self.branch(branch, span, coerces)?,
            Expr::Match(choice) => self.choice(choice, span, coerces)?,
            Expr::Loop(syn::ExprLoop { attrs, label, body, .. }) => {
                let Piece { code, syntax } =
                    self.within(label, true, coerces, |this| this.block(body, false))?;
                Piece {
                    code: code!(span=> #label loop #code),
                    syntax: node!(span, "loop", explodes(attrs), syntax),
                }
            }
            Expr::While(syn::ExprWhile { attrs, label, cond, body, .. }) => {
                self.within(label, true, false, |this| {
                    let (Piece { code: test, syntax: condition }, Piece { code, syntax }) =
                        (this.condition(cond)?, this.block(body, false)?);
                    let syntax = node!(span, "while", explodes(attrs), syntax, condition);
                    Ok(Piece { code: code!(span=> #label while #test #code), syntax })
                })?
            }
            Expr::ForLoop(source) => self.for_loop(source, span)?,
            Expr::Break(syn::ExprBreak { label, expr, .. }) => {
                let scope = self.scope(label.as_ref(), expression)?;
                let (code, syntax) = self.optional(expr.as_deref(), self.scopes[scope].coerces)?;
                Piece {
                    code: code!(span=> break #label #code),
                    syntax: node!(span, "break", scope, syntax),
                }
            }
            Expr::Continue(syn::ExprContinue { label, .. }) => Piece {
                code: code!(span=> continue #label),
                syntax: node!(span, "continue", self.scope(label.as_ref(), expression)?),
            },
            Expr::Return(syn::ExprReturn { expr, .. }) => {
                let (code, syntax) = self.optional(expr.as_deref(), self.result_coerces())?;
                let returned = self.returning(span, &code.unwrap_or_else(|| quote!(())));
                Piece {
                    code: code!(span=> { #returned; loop {} }),
                    syntax: node!(span, "return", syntax),
                }
            }
            Expr::Try(attempt) => {
                let (Piece { code, syntax }, result) =
                    (self.expression(&attempt.expr, false)?, &self.result);
                Piece {
                    code: code!(span=> __gradal::question(__gradal::probe::<#result>(), #code)),
                    syntax: node!(span, "try", syntax),
                }
            }
            _ => {
                return refuse(
                    expression,
                    "this expression is outside the subset that can be captured",
                );
            }
        };
        let keyword = matches!(expression, Expr::Unsafe(_)).then(|| code!(span=> unsafe));
        Ok(Piece { code: code!(span=> (#keyword #code)), syntax })
    }

    fn optional(
        &mut self,
        expression: Option<&Expr>,
        coerces: bool,
    ) -> syn::Result<(Option<Tokens>, String)> {
        let Some(expression) = expression else { return Ok((None, ABSENT.to_owned())) };
        self.expression(expression, coerces).map(|piece| (Some(piece.code), piece.syntax))
    }

    fn within(
        &mut self,
        label: &Option<Label>,
        is_loop: bool,
        coerces: bool,
        translate: impl FnOnce(&mut Self) -> syn::Result<Piece>,
    ) -> syn::Result<Piece> {
        self.scopes.push(Scope {
            label: label.as_ref().map(|label| Name::of(&label.name.ident)),
            is_loop,
            coerces,
        });
        let piece = self.scoped(translate);
        self.scopes.pop();
        piece
    }

    /// The depth of the scope that a `break` or a `continue` leaves.
    fn scope(&self, label: Option<&Lifetime>, jump: &Expr) -> syn::Result<usize> {
        let found = match label {
            Some(label) => {
                Name::resolve(&label.ident, self.scopes.iter().map(|scope| scope.label.as_ref()))
            }
            None => self.scopes.iter().rposition(|scope| scope.is_loop),
        };
        found.map_or_else(|| refuse(jump, "there is no such loop to leave"), Ok)
    }

    fn block(&mut self, block: &Block, coerces: bool) -> syn::Result<Piece> {
        self.block_of(&block.stmts, block.brace_token.span.open(), coerces)
    }

    /// `(block statement.. tail)`
    pub(super) fn block_of<'s>(
        &mut self,
        statements: impl IntoIterator<Item = &'s Stmt>,
        span: Span,
        coerces: bool,
    ) -> syn::Result<Piece> {
        self.scoped(|this| {
            let (mut code, mut syntax, mut tail) = (Tokens::new(), Vec::new(), ABSENT.to_owned());
            let mut statements = statements.into_iter().peekable();
            while let Some(statement) = statements.next() {
                let is_last = statements.peek().is_none();
                let (piece, is_tail) = match statement {
                    Stmt::Local(local) => (this.let_statement(local)?, false),
                    Stmt::Expr(expression, semicolon) => {
                        check_statement_attributes(expression)?;
                        let is_tail = is_last && semicolon.is_none();
                        (
                            this.grouped(|this| this.expression(expression, coerces && is_tail))?,
                            is_tail,
                        )
                    }
                    Stmt::Macro(call) => {
                        reject_conditional(&call.attrs)?;
                        (this.macro_call(&call.mac)?, is_last && call.semi_token.is_none())
                    }
                    Stmt::Item(item @ (Item::Use(_) | Item::Const(_))) => {
                        item.to_tokens(&mut code);
                        continue;
                    }
                    Stmt::Item(item) => {
                        return refuse(item, "declare this outside the captured function");
                    }
                };
                code.extend(piece.code);
                if is_tail {
                    tail = piece.syntax;
                } else {
                    code.extend(quote!(;));
                    syntax.push(piece.syntax);
                }
            }
            Ok(Piece {
                code: code!(span=> { #code }),
                syntax: node!(span, "block", syntax.join(" "), tail),
            })
        })
    }

    /// The code is statements, without the last semicolon.
    fn let_statement(&mut self, local: &syn::Local) -> syn::Result<Piece> {
        reject_conditional(&local.attrs)?;
        let span = local.let_token.span;
        let (pattern, ty) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, Some(self.erase(&typed.ty))),
            other => (other, None),
        };
        let (coerces, annotation) =
            (ty.as_ref().is_some_and(may_be_pointer), ty.as_ref().map(|ty| quote!(: #ty)));
        let binding = simple_binding(pattern);
        let Some(init) = &local.init else {
            let Some(binding) = binding else {
                return refuse(pattern, "without a value, captured code declares one name");
            };
            let (name, slot) =
                (&binding.ident, self.declare(&binding.ident, true, ty.is_some() && !coerces));
            return Ok(Piece {
                code: code!(span=> let #name #annotation),
                syntax: node!(span, "declare", slot),
            });
        };
        if let (Some(binding), None) = (binding, &init.diverge) {
            let Piece { code, syntax } =
                self.grouped(|this| this.expression(&init.expr, coerces))?;
            let (name, mutable) = (&binding.ident, binding.mutability.is_some());
            let slot = self.declare(
                name,
                mutable,
                if ty.is_some() { !coerces } else { self.is_plain(&init.expr) },
            );
            let syntax = node!(span, "define", slot, u8::from(mutable), syntax);
            return Ok(Piece { code: code!(span=> let #name #annotation = #code), syntax });
        }

        let Piece { code: value, syntax: place } = match ty {
            Some(ty) => {
                let Piece { code, syntax } = self.expression(&init.expr, coerces)?;
                Piece { code: code!(span=> ({ let value: #ty = #code; value })), syntax }
            }
            None => self.place(&init.expr)?,
        };
        let (otherwise, otherwise_syntax) =
            self.optional(init.diverge.as_ref().map(|(_, block)| &**block), false)?;
        let otherwise = otherwise.map(|block| code!(span=> else { #block }));
        let subject = self.temporary();
        let pattern = self.pattern(pattern, &subject, span)?;
        let (typing, code, bindings) = (pattern.typing, pattern.code, pattern.bindings);
        let code = code!(span=> let #subject = &#value; #typing let (#code) = *#subject #otherwise; #bindings);
        Ok(Piece { code, syntax: node!(span, "let", pattern.syntax, place, otherwise_syntax) })
    }

    /// A condition, whose `let`s stay in scope. The code can be a part of a chain of `&&`.
    pub(super) fn condition(&mut self, condition: &Expr) -> syn::Result<Piece> {
        let span = position(condition);
        match condition {
            Expr::Let(test) => self.test(&test.pat, &test.expr, span),
            Expr::Binary(chain) if matches!(chain.op, BinOp::And(_)) => {
                let (left, right) = (self.condition(&chain.left)?, self.condition(&chain.right)?);
                let syntax = node!(span, "and", left.syntax, right.syntax);
                let (left, right) = (left.code, right.code);
                Ok(Piece { code: code!(span=> #left && #right), syntax })
            }
            _ => self.expression(condition, false),
        }
    }

    /// `let pattern = value`, as a condition.
    pub(super) fn test(&mut self, pattern: &Pat, value: &Expr, span: Span) -> syn::Result<Piece> {
        let (Piece { code: value, syntax: place }, subject) =
            (self.place(value)?, self.temporary());
        let pattern = self.pattern(pattern, &subject, span)?;
        let (typing, code, bindings) = (pattern.typing, pattern.code, pattern.bindings);
        let code = code!(span=> let #code = *({ let #subject = &#value; #typing #subject }) && ({ #bindings true }));
        Ok(Piece { code, syntax: node!(span, "matches", pattern.syntax, place) })
    }

    fn branch(&mut self, branch: &ExprIf, span: Span, coerces: bool) -> syn::Result<Piece> {
        let (condition, then) = self.scoped(|this| {
            syn::Result::Ok((
                this.condition(&branch.cond)?,
                this.block(&branch.then_branch, coerces)?,
            ))
        })?;
        let (otherwise, otherwise_syntax) =
            self.optional(branch.else_branch.as_ref().map(|(_, block)| &**block), coerces)?;
        let syntax = node!(span, "if", condition.syntax, then.syntax, otherwise_syntax);
        let (condition, then, otherwise) =
            (condition.code, then.code, otherwise.map(|block| code!(span=> else { #block })));
        Ok(Piece { code: code!(span=> if #condition #then #otherwise), syntax })
    }

    fn choice(&mut self, choice: &ExprMatch, span: Span, coerces: bool) -> syn::Result<Piece> {
        let Piece { code: value, syntax: place } = self.place(&choice.expr)?;
        let mut subject = self.subject();
        let (reference, looked_into) = (
            subject.reference.clone(),
            choice.arms.iter().any(|arm| super::pattern::is_test(&arm.pat)),
        );
        let typing = looked_into.then(|| self.look_into(&mut subject, span));
        let (mut code, mut syntax) = (Tokens::new(), vec![place]);
        for arm in &choice.arms {
            reject_conditional(&arm.attrs)?;
            self.scoped(|this| {
                let mut pattern_code = Tokens::new();
                this.declare_bindings(&arm.pat);
                let bound = this.locals.len();
                let guard =
                    arm.guard.as_ref().map(|(_, guard)| this.condition(guard)).transpose()?;
                let (test, guard) = guard
                    .map_or((None, ABSENT.to_owned()), |guard| (Some(guard.code), guard.syntax));
                let body = this.grouped(|this| {
                    let pattern = this.declared_pattern(&arm.pat, &mut subject, bound, span)?;
                    let (typing, bindings, Piece { code, syntax }) =
                        (pattern.typing, pattern.bindings, this.expression(&arm.body, coerces)?);
                    pattern_code = pattern.code;
                    Ok(Piece {
                        code: code!(span=> { #typing #bindings #code }),
                        syntax: format!("{} {guard} {syntax}", pattern.syntax),
                    })
                })?;
                let (test, body_code) = (test.map(|test| code!(span=> if #test)), body.code);
                code.extend(code!(span=> #pattern_code #test => #body_code,));
                syntax.push(body.syntax);
                syn::Result::Ok(())
            })?;
        }
        let code = code!(span=> { let #reference = &#value; #typing match *#reference { #code } });
        Ok(Piece { code, syntax: node!(span, "match", syntax.join(" ")) })
    }

    fn for_loop(&mut self, source: &ExprForLoop, span: Span) -> syn::Result<Piece> {
        let (mut base, mut adapters) = (unwrapped(&source.expr), Vec::new());
        while let Expr::MethodCall(call) = base
            && ["rev", "enumerate", "copied"].iter().any(|name| call.method == name)
        {
            if adapters.contains(&&call.method) {
                return refuse(&call.method, "a captured loop uses each adapter at most once");
            }
            adapters.insert(0, &call.method);
            base = unwrapped(&call.receiver);
        }
        let (head, Piece { code: items, syntax: source_syntax }) = match base {
            Expr::Range(syn::ExprRange { start: Some(start), limits, end: Some(end), .. }) => {
                let (start, end) = (self.expression(start, false)?, self.expression(end, false)?);
                let syntax = format!(
                    "{} {} {}",
                    start.syntax,
                    end.syntax,
                    u8::from(matches!(limits, RangeLimits::Closed(_)))
                );
                let (start, end) = (start.code, end.code);
                ("range", Piece { code: code!(span=> (#start #limits #end)), syntax })
            }
            Expr::Range(_) => return refuse(base, "a captured loop's range has both ends"),
            _ => {
                let Piece { code, syntax } = match base {
                    Expr::MethodCall(call) if call.method == "iter" => {
                        self.elements(&call.receiver, span)?
                    }
                    Expr::Reference(reference) if reference.mutability.is_none() => {
                        self.elements(&reference.expr, span)?
                    }
                    _ => {
                        // An array's own iterator would give values where a slice's gives references.
                        let (fact, Piece { code, syntax }) =
                            (self.fact(), self.expression(base, false)?);
                        let reference = code!(span=> __gradal::reference(#code));
                        let code = code!(span=> __gradal::site(&#reference).elements_in_captured_code(#fact));
                        Piece { code, syntax: format!("{fact} {syntax}") }
                    }
                };
                ("each", Piece { code: code!(span=> #code.iter()), syntax })
            }
        };

        let (fact, item, label) = (self.fact(), self.temporary(), &source.label);
        self.within(label, true, false, |this| {
            let slot = this.declare(&item, false, head == "range");
            let binding = Stmt::Local(local(&source.pat, &item));
            let Piece { code, syntax } =
                this.block_of([&binding].into_iter().chain(&source.body.stmts), span, false)?;
            let names = adapters.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
            let (explode, names) = (explodes(&source.attrs), node!(span, "adapters", names));
            let syntax = node!(span, head, explode, syntax, slot, fact, names, source_syntax);
            let body = code!(span=> { __gradal::value(#fact, #item); #code });
            Ok(Piece {
                code: code!(span=> #label for #item in #items #(.#adapters())* #body),
                syntax,
            })
        })
    }
}
