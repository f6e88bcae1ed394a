//! Expressions that compute values, and places.

use proc_macro2::{Span, TokenStream as Tokens};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    BinOp, Expr, ExprBinary, ExprIndex, ExprPath, ExprReference, ExprStruct, Lit, RangeLimits,
    Stmt, UnOp,
};

use super::{ABSENT, Local, Piece, Translator, code, node, variable};
use crate::layout::member_name;
use crate::support::{Style, refuse};

/// Looks through parentheses, and the invisible ones around a macro's argument.
pub(super) fn unwrapped(expression: &Expr) -> &Expr {
    match expression {
        Expr::Paren(inner) => unwrapped(&inner.expr),
        Expr::Group(inner) => unwrapped(&inner.expr),
        _ => expression,
    }
}

/// A token of the expression that is cheap to find, unlike its whole span.
pub(super) fn position(expression: &Expr) -> Span {
    match expression {
        Expr::Assign(inner) => inner.eq_token.span,
        Expr::Binary(inner) => inner.op.span(),
        Expr::Block(inner) => inner.block.brace_token.span.open(),
        Expr::Call(inner) => inner.func.span(),
        Expr::Cast(inner) => inner.as_token.span,
        Expr::Field(inner) => inner.member.span(),
        Expr::ForLoop(inner) => inner.for_token.span,
        Expr::Group(inner) => position(&inner.expr),
        Expr::If(inner) => inner.if_token.span,
        Expr::Index(inner) => inner.bracket_token.span.join(),
        Expr::Let(inner) => inner.let_token.span,
        Expr::Loop(inner) => inner.loop_token.span,
        Expr::Match(inner) => inner.match_token.span,
        Expr::MethodCall(inner) => inner.method.span(),
        Expr::Paren(inner) => position(&inner.expr),
        Expr::Return(inner) => inner.return_token.span,
        Expr::Try(inner) => inner.question_token.span,
        Expr::Unsafe(inner) => inner.unsafe_token.span,
        Expr::While(inner) => inner.while_token.span,
        _ => expression.span(),
    }
}

pub(super) fn last_name(path: &syn::Path) -> &syn::Ident {
    &path.segments.last().expect("a path has a segment").ident
}

/// The words of a number, perhaps negated: for a float, those of its `f64` and of its `f32`.
pub(super) fn number(expression: &Expr) -> Option<String> {
    let (negative, literal) = match unwrapped(expression) {
        Expr::Lit(literal) => (false, &literal.lit),
        Expr::Unary(unary) => match (unary.op, unwrapped(&unary.expr)) {
            (UnOp::Neg(_), Expr::Lit(literal)) => (true, &literal.lit),
            _ => return None,
        },
        _ => return None,
    };
    let float = |digits: &str| {
        let text = if negative { format!("-{digits}") } else { digits.to_owned() };
        Some(format!(
            "{} {}",
            text.parse::<f64>().ok()?.to_bits(),
            text.parse::<f32>().ok()?.to_bits()
        ))
    };
    let word = match literal {
        Lit::Float(literal) => return float(literal.base10_digits()),
        Lit::Int(literal) if literal.suffix().starts_with('f') => {
            return float(literal.base10_digits());
        }
        Lit::Int(literal) => literal.base10_parse::<i128>().ok()? as u64,
        Lit::Byte(literal) => literal.value().into(),
        Lit::Char(literal) => literal.value().into(),
        Lit::Bool(literal) => literal.value.into(),
        _ => return None,
    };
    Some(if negative { word.wrapping_neg() } else { word }.to_string())
}

/// Whether the type after `as` reaches a literal in this operand, which it would not through a probe.
fn takes_type_from_cast(operand: &Expr) -> bool {
    match unwrapped(operand) {
        Expr::Lit(_) => true,
        Expr::Unary(unary) => {
            !matches!(unary.op, UnOp::Deref(_)) && takes_type_from_cast(&unary.expr)
        }
        Expr::Block(syn::ExprBlock { block, .. }) | Expr::Unsafe(syn::ExprUnsafe { block, .. }) => {
            matches!(block.stmts.last(), Some(Stmt::Expr(tail, None)) if takes_type_from_cast(tail))
        }
        _ => false,
    }
}

impl Translator {
    pub(super) fn local_at(&self, expression: &Expr) -> Option<&Local> {
        let Expr::Path(ExprPath { qself: None, path, .. }) = unwrapped(expression) else {
            return None;
        };
        self.find(path.get_ident()?)
    }

    /// Whether the expression's form shows that its value is no pointer.
    pub(super) fn is_plain(&self, expression: &Expr) -> bool {
        match unwrapped(expression) {
            Expr::Binary(_) | Expr::Struct(_) | Expr::Tuple(_) => true,
            Expr::Cast(cast) => !super::may_be_pointer(&cast.ty),
            Expr::Unary(unary) => !matches!(unary.op, UnOp::Deref(_)),
            other => {
                number(other).is_some() || self.local_at(other).is_some_and(|local| local.plain)
            }
        }
    }

    /// `coerces` tells that the context expects a type, to which rustc may convert the value.
    pub(super) fn expression(&mut self, expression: &Expr, coerces: bool) -> syn::Result<Piece> {
        let (expression, span) = (unwrapped(expression), position(expression));
        let may_be_converted = match expression {
            Expr::Call(call) => !self.is_constructor(&call.func),
            Expr::Path(path) => {
                self.local_at(expression).is_some()
                    || Style::of(last_name(&path.path)) == Style::Capitals
            }
            Expr::Cast(_)
            | Expr::Const(_)
            | Expr::Field(_)
            | Expr::Index(_)
            | Expr::Lit(_)
            | Expr::MethodCall(_) => true,
            Expr::Reference(_) | Expr::RawAddr(_) | Expr::Try(_) | Expr::Unary(_) => true,
            _ => false,
        };
        if !(coerces && may_be_converted) || self.is_plain(expression) {
            return self.unconverted(expression, span, coerces);
        }
        let fact = self.fact();
        let Piece { code, syntax } = self.unconverted(expression, span, coerces)?;
        self.group
            .deferred
            .extend(code!(span=> __gradal::coercion_site(#fact).coercion_in_captured_code();));
        let code = code!(span=> __gradal::after(#fact, *__gradal::before(#fact, &#code)));
        Ok(Piece { code, syntax: node!(span, "coerce", fact, syntax) })
    }

    /// The code is never of lower precedence than a unary operator's operand.
    fn unconverted(&mut self, expression: &Expr, span: Span, coerces: bool) -> syn::Result<Piece> {
        if let Expr::Lit(syn::ExprLit { lit: Lit::Bool(value), .. }) = expression {
            return Ok(Piece {
                code: value.to_token_stream(),
                syntax: node!(span, "bool", u8::from(value.value)),
            });
        }
        if let Some(words) = number(expression) {
            return Ok(self.typed(span, expression, |fact| node!(span, "number", fact, words)));
        }
        match expression {
            Expr::Lit(_) | Expr::Const(_) => Ok(self.constant(span, expression)),
            Expr::Path(path) => self.path(path, expression, span),
            Expr::Field(_)
            | Expr::Index(_)
            | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), .. }) => {
                let Piece { code, syntax } = self.place(expression)?;
                Ok(self.typed(span, code, |fact| node!(span, "read", fact, syntax)))
            }
            Expr::Reference(reference) => self.borrow(reference, span),
            Expr::RawAddr(syn::ExprRawAddr { mutability, expr, .. }) => {
                let Piece { code, syntax } = self.borrowed(expr)?;
                Ok(self.typed(span, quote!(&raw #mutability #code), |fact| {
                    node!(span, "borrow", fact, syntax)
                }))
            }
            Expr::Unary(unary) => {
                let (op, Piece { code, syntax }) = (unary.op, self.operand(&unary.expr)?);
                let head = if matches!(op, UnOp::Not(_)) { "not" } else { "negate" };
                Ok(Piece { code: code!(span=> (#op #code)), syntax: node!(span, head, syntax) })
            }
            Expr::Binary(binary) => self.binary(binary, span),
            Expr::Assign(assignment) => {
                let plain = self.local_at(&assignment.left).is_some_and(|local| local.plain);
                let (target, value) = (
                    self.assignable(&assignment.left)?,
                    self.expression(&assignment.right, !plain)?,
                );
                let (left, right) = (target.code, value.code);
                Ok(Piece {
                    code: code!(span=> (#left = #right)),
                    syntax: node!(span, "assign", target.syntax, value.syntax),
                })
            }
            Expr::Cast(cast) => {
                let is_item = matches!(unwrapped(&cast.expr), Expr::Path(_))
                    && self.local_at(&cast.expr).is_none()
                    && !self.may_be_in_memory(&cast.expr);
                if is_item || takes_type_from_cast(&cast.expr) {
                    return Ok(self.constant(span, expression));
                }
                let (Piece { code, syntax }, ty) =
                    (self.expression(&cast.expr, false)?, self.erase(&cast.ty));
                Ok(self.typed(span, code!(span=> #code as #ty), |fact| {
                    node!(span, "cast", fact, syntax)
                }))
            }
            Expr::Tuple(tuple) => {
                let (code, syntax) = self.positional_fields(&tuple.elems, coerces)?;
                Ok(self.typed(span, code!(span=> (#(#code,)*)), |fact| {
                    node!(span, "make", fact, ABSENT, ABSENT, syntax)
                }))
            }
            Expr::Struct(literal) => self.struct_literal(literal, span),
            Expr::Call(call) => self.call(call, span),
            Expr::MethodCall(call) => self.method_call(call, span),
            Expr::Macro(call) => self.macro_call(&call.mac),
            Expr::Closure(_) => refuse(
                expression,
                "captured code has no closures; call a captured function instead",
            ),
            Expr::Array(_) | Expr::Repeat(_) => {
                refuse(expression, "captured code holds no arrays; borrow a constant instead")
            }
            _ => self.control(expression, span, coerces),
        }
    }

    /// An expression whose type is a fact.
    pub(super) fn typed(
        &mut self,
        span: Span,
        code: impl ToTokens,
        syntax: impl FnOnce(&super::Fact) -> String,
    ) -> Piece {
        let fact = self.fact();
        Piece { code: code!(span=> __gradal::value(#fact, #code)), syntax: syntax(&fact) }
    }

    /// An expression that the recorder evaluates natively.
    pub(super) fn constant(&mut self, span: Span, value: impl ToTokens) -> Piece {
        let fact = self.fact();
        Piece {
            code: code!(span=> __gradal::constant(#fact, || #value)),
            syntax: node!(span, "constant", fact),
        }
    }

    fn path(&mut self, path: &ExprPath, expression: &Expr, span: Span) -> syn::Result<Piece> {
        let name = last_name(&path.path);
        if let Some(local) = self.local_at(expression) {
            let head = if local.mutable { "mutable" } else { "local" };
            return Ok(Piece {
                code: variable(name).into_token_stream(),
                syntax: node!(span, head, local.slot),
            });
        }
        Ok(match Style::of(name) {
            // This makes reading a `static mut` an error.
            Style::Capitals if self.is_unsafe => self.constant(span, code!(span=> const { #path })),
            Style::Capitals => self.constant(span, path),
            Style::Camel => {
                self.typed(span, path, |fact| node!(span, "make", fact, name.unraw(), ABSENT))
            }
            Style::Lower => {
                let fact = self.fact();
                Piece {
                    code: code!(span=> __gradal::code_constant(#fact, #path, || #path)),
                    syntax: node!(span, "constant", fact),
                }
            }
        })
    }

    /// The operand of a built-in operator.
    fn operand(&mut self, operand: &Expr) -> syn::Result<Piece> {
        let (span, Piece { code, syntax }) = (position(operand), self.expression(operand, false)?);
        Ok(Piece {
            code: if number(operand).is_some() {
                code
            } else {
                code!(span=> __gradal::primitive(#code))
            },
            syntax,
        })
    }

    fn binary(&mut self, binary: &ExprBinary, span: Span) -> syn::Result<Piece> {
        let (op, symbol) = (binary.op, binary.op.to_token_stream().to_string());
        let (left, right, syntax);
        match (op, symbol.strip_suffix('=')) {
            (BinOp::And(_) | BinOp::Or(_), _) => {
                (left, right) =
                    (self.expression(&binary.left, false)?, self.expression(&binary.right, false)?);
                syntax = node!(
                    span,
                    if symbol == "&&" { "and" } else { "or" },
                    left.syntax,
                    right.syntax
                );
            }
            (BinOp::Eq(_) | BinOp::Ne(_), _) => {
                let (fact, Piece { code, syntax: own }) =
                    (self.fact(), self.expression(&binary.left, false)?);
                left = Piece { code: code!(span=> __gradal::equal(#fact, #code)), syntax: own };
                right = self.expression(&binary.right, false)?;
                syntax = node!(span, "equal", fact, symbol, left.syntax, right.syntax);
            }
            (BinOp::Le(_) | BinOp::Ge(_), _) | (_, None) => {
                (left, right) = (self.operand(&binary.left)?, self.operand(&binary.right)?);
                syntax = node!(span, "binary", symbol, left.syntax, right.syntax);
            }
            (_, Some(operator)) => {
                let (Piece { code, syntax: own }, value) =
                    (self.assignable(&binary.left)?, self.operand(&binary.right)?);
                left = Piece { code: code!(span=> *&mut __gradal::primitive(#code)), syntax: own };
                right = value;
                syntax = node!(span, "update", operator, left.syntax, right.syntax);
            }
        }
        let (left, right) = (left.code, right.code);
        Ok(Piece { code: code!(span=> (#left #op #right)), syntax })
    }

    /// The code of each value, and the syntax of all as `name value..`.
    pub(super) fn positional_fields<'e>(
        &mut self,
        values: impl IntoIterator<Item = &'e Expr>,
        coerces: bool,
    ) -> syn::Result<(Vec<Tokens>, String)> {
        let (mut code, mut syntax) = (Vec::new(), Vec::new());
        for (index, value) in values.into_iter().enumerate() {
            let piece = self.expression(value, coerces)?;
            code.push(piece.code);
            syntax.push(format!("{index} {}", piece.syntax));
        }
        Ok((code, syntax.join(" ")))
    }

    fn struct_literal(&mut self, literal: &ExprStruct, span: Span) -> syn::Result<Piece> {
        let (mut code, mut syntax) = (Tokens::new(), Vec::new());
        for field in &literal.fields {
            super::control::reject_conditional(&field.attrs)?;
            let (member, Piece { code: value, syntax: own }) =
                (&field.member, self.expression(&field.expr, true)?);
            code.extend(quote!(#member: #value,));
            syntax.push(format!("{} {own}", member_name(member)));
        }
        let mut base = ABSENT.to_owned();
        if let Some(rest) = &literal.rest {
            let Piece { code: value, syntax: own } = self.expression(rest, false)?;
            code.extend(quote!(..#value));
            base = own;
        }
        let path = ExprPath {
            attrs: Vec::new(),
            qself: literal.qself.clone(),
            path: literal.path.clone(),
        };
        let name = last_name(&literal.path).unraw();
        Ok(self.typed(span, code!(span=> #path { #code }), |fact| {
            node!(span, "make", fact, name, base, syntax.join(" "))
        }))
    }

    fn borrow(&mut self, reference: &ExprReference, span: Span) -> syn::Result<Piece> {
        if reference.mutability.is_none() {
            if let Expr::Array(_) | Expr::Lit(_) | Expr::Const(_) = unwrapped(&reference.expr) {
                return Ok(self.constant(span, reference));
            }
            let Piece { code, syntax } = self.borrowed(&reference.expr)?;
            return Ok(
                self.typed(span, code!(span=> &#code), |fact| node!(span, "borrow", fact, syntax))
            );
        }
        match unwrapped(&reference.expr) {
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => {
                let Piece { code, syntax } = self.expression(expr, false)?;
                Ok(Piece { code: code!(span=> __gradal::reborrow(&#code)), syntax })
            }
            _ => refuse(reference, "captured code can pass a `&mut` along, but cannot make one"),
        }
    }

    fn borrowed(&mut self, place: &Expr) -> syn::Result<Piece> {
        if !self.may_be_in_memory(place) {
            return refuse(
                place,
                "captured code cannot borrow a local variable or a temporary; pass it by value",
            );
        }
        self.place(place)
    }

    pub(super) fn may_be_in_memory(&self, place: &Expr) -> bool {
        match unwrapped(place) {
            Expr::Field(_)
            | Expr::Index(_)
            | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), .. }) => true,
            Expr::Path(path) => {
                self.local_at(place).is_none()
                    && Style::of(last_name(&path.path)) == Style::Capitals
            }
            _ => false,
        }
    }

    fn assignable(&mut self, target: &Expr) -> syn::Result<Piece> {
        let mut root = unwrapped(target);
        while let Expr::Field(field) = root {
            root = unwrapped(&field.base);
        }
        match self.local_at(root) {
            Some(local) if local.mutable => self.place(target),
            _ => refuse(
                target,
                "captured code assigns only to `mut` locals and their fields; in memory, use a cell",
            ),
        }
    }

    /// The code is a place expression, which may be unsized.
    pub(super) fn place(&mut self, expression: &Expr) -> syn::Result<Piece> {
        let (expression, span) = (unwrapped(expression), position(expression));
        match expression {
            Expr::Field(field) => {
                let (fact, member, Piece { code, syntax }) =
                    (self.fact(), &field.member, self.place(&field.base)?);
                let code =
                    code!(span=> __gradal::site(&#code).fields_in_captured_code(#fact).#member);
                Ok(Piece { code, syntax: node!(span, "field", fact, syntax, member_name(member)) })
            }
            Expr::Index(index) => self.index(index, span),
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => {
                let (fact, Piece { code, syntax }) = (self.fact(), self.place(expr)?);
                Ok(Piece {
                    code: code!(span=> (*__gradal::pointee(#fact, &#code))),
                    syntax: node!(span, "deref", fact, syntax),
                })
            }
            Expr::Path(path) if self.may_be_in_memory(expression) => {
                let Piece { code, syntax } = self.constant(span, code!(span=> &#path));
                Ok(Piece { code: code!(span=> (*#code)), syntax: node!(span, "static", syntax) })
            }
            _ => self.expression(expression, false),
        }
    }

    /// The slice that `base` dereferences to; the syntax is `fact base`.
    pub(super) fn elements(&mut self, base: &Expr, span: Span) -> syn::Result<Piece> {
        let (fact, Piece { code, syntax }) = (self.fact(), self.place(base)?);
        let code = code!(span=> __gradal::site(&#code).elements_in_captured_code(#fact));
        Ok(Piece { code, syntax: format!("{fact} {syntax}") })
    }

    fn index(&mut self, index: &ExprIndex, span: Span) -> syn::Result<Piece> {
        let Piece { code: slice, syntax: base } = self.elements(&index.expr, span)?;
        let mut offset = |offset: Option<&Expr>| {
            let Some(offset) = offset else { return Ok((None, ABSENT.to_owned())) };
            self.expression(offset, false)
                .map(|Piece { code, syntax }| (Some(code!(span=> __gradal::index(#code))), syntax))
        };
        let Expr::Range(range) = unwrapped(&index.index) else {
            let (code, syntax) = offset(Some(&index.index))?;
            return Ok(Piece {
                code: code!(span=> #slice[#code]),
                syntax: node!(span, "index", base, syntax),
            });
        };
        let ((start, from), (end, to), limits) =
            (offset(range.start.as_deref())?, offset(range.end.as_deref())?, range.limits);
        let inclusive = u8::from(matches!(limits, RangeLimits::Closed(_)));
        Ok(Piece {
            code: code!(span=> #slice[#start #limits #end]),
            syntax: node!(span, "subslice", base, from, to, inclusive),
        })
    }
}
