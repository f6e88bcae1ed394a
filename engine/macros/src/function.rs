//! The two siblings of a function: its twin, and the function that gives its callee.

use proc_macro2::TokenStream as Tokens;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::visit::Visit;
use syn::{
    Attribute, Block, FnArg, GenericParam, Ident, ReturnType, Signature, Type, Visibility,
    WherePredicate,
};

use crate::body;
use crate::marks::{Kind, Marks};
use crate::support::{CALLEE, TWIN, line_of, name, nest, ours, private, quiet, refuse, sibling};

pub struct Function<'a> {
    pub attributes: &'a [Attribute],
    pub visibility: &'a Visibility,
    pub signature: &'a Signature,
    /// How its siblings name the type or trait that it belongs to, or `None` for a free function.
    pub owner: Option<Tokens>,
    /// The owner's name, for people.
    pub owner_name: &'a str,
    /// Whether it belongs to a trait or to an `impl` of one.
    pub in_trait: bool,
    /// Whether its siblings must stay out of a trait object's table.
    pub in_object_trait: bool,
    pub library: bool,
    /// Those that only the siblings have.
    pub bounds: Vec<WherePredicate>,
}

impl Function<'_> {
    pub fn check(&self) -> syn::Result<()> {
        #[derive(Default)]
        struct Opaque<'a>(Option<&'a syn::TypeImplTrait>);

        impl<'a> Visit<'a> for Opaque<'a> {
            fn visit_type_impl_trait(&mut self, found: &'a syn::TypeImplTrait) {
                self.0 = Some(found);
            }
        }

        let mut opaque = Opaque::default();
        opaque.visit_signature(self.signature);
        match (opaque.0, &self.signature.asyncness) {
            (Some(found), _) => refuse(
                found,
                "captured code cannot call this: name the type parameter, or mark it `#[native]`",
            ),
            (_, Some(keyword)) => refuse(keyword, "captured code cannot call an `async` function"),
            _ => Ok(()),
        }
    }

    fn sibling_name(&self, prefix: &str) -> Ident {
        if self.owner.is_some() { sibling(prefix, &self.signature.ident) } else { name(prefix) }
    }

    /// The attributes that a sibling shares with the function, and those that hide it.
    pub fn sibling_attributes(&self) -> Tokens {
        let shared = self.attributes.iter().filter(|attribute| {
            attribute.path().is_ident("cfg") || attribute.path().is_ident("allow")
        });
        let quiet = quiet();
        quote!(#(#shared)* #[doc(hidden)] #quiet)
    }

    /// The type and constant parameters, as a turbofish.
    pub fn generic_arguments(&self) -> Option<Tokens> {
        let names = self.signature.generics.params.iter().filter_map(|parameter| match parameter {
            GenericParam::Type(parameter) => Some(&parameter.ident),
            GenericParam::Const(parameter) => Some(&parameter.ident),
            GenericParam::Lifetime(_) => None,
        });
        let names: Vec<_> = names.collect();
        (!names.is_empty()).then(|| quote!(::<#(#names),*>))
    }

    fn where_clause(&self, sized: bool) -> Tokens {
        let predicates =
            self.signature.generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        let sized = sized.then(|| quote!(Self: ::core::marker::Sized));
        let extra = &self.bounds;
        quote!(where #(#predicates,)* #(#extra,)* #sized)
    }

    fn diverges(&self) -> bool {
        matches!(&self.signature.output, ReturnType::Type(_, ty) if matches!(**ty, Type::Never(_)))
    }

    /// Whether the receiver is `&self`.
    pub fn borrows(&self) -> bool {
        self.signature.receiver().is_some_and(
            |receiver| matches!(&*receiver.ty, Type::Reference(to) if to.mutability.is_none()),
        )
    }

    /// The twin. `virtual_target` stands in for the callee of a method that a trait object's table holds.
    pub fn twin(&self, virtual_target: Option<Tokens>) -> Tokens {
        let (private, attributes, visibility) =
            (private(), self.sibling_attributes(), self.visibility);
        let (twin, callee, generics) =
            (self.sibling_name(TWIN), self.sibling_name(CALLEE), &self.signature.generics);
        let mut needs_size = self.in_object_trait && virtual_target.is_none();
        let mut parameters = Vec::new();
        for input in &self.signature.inputs {
            let (pattern, ty) = match input {
                FnArg::Receiver(receiver) => (receiver.self_token.to_token_stream(), &receiver.ty),
                FnArg::Typed(typed) => (quote!(_), &typed.ty),
            };
            needs_size |= matches!(&**ty, Type::Path(path) if path.path.is_ident("Self"));
            parameters.push(match input {
                FnArg::Receiver(receiver) if receiver.reference.is_some() => {
                    receiver.to_token_stream()
                }
                _ => quote!(#pattern: #ty),
            });
        }
        let result = match &self.signature.output {
            ReturnType::Default => quote!(()),
            _ if self.diverges() => quote!(#private::Never),
            ReturnType::Type(_, ty) => ty.to_token_stream(),
        };
        let arguments = self.generic_arguments();
        let owner = self.owner.clone().unwrap_or_else(|| quote!(Self));
        let named = quote!(|| #owner::#callee #arguments(::core::marker::PhantomData));
        let (target, body) = match (virtual_target, self.signature.receiver()) {
            (Some(target), _) => (target, quote!(#private::any())),
            (None, None) => (quote!(impl #private::Twin), quote!(#private::function_twin(#named))),
            (None, Some(receiver)) => {
                let (borrows, origin) =
                    (self.borrows(), name(if self.library { "Library" } else { "Author" }));
                let ty = match &*receiver.ty {
                    Type::Reference(exclusive) if !borrows => {
                        let target = &exclusive.elem;
                        let lifetime = &exclusive.lifetime;
                        quote!(&#lifetime mut #target)
                    }
                    Type::Reference(shared) => shared.elem.to_token_stream(),
                    other => other.to_token_stream(),
                };
                (
                    quote!(#private::Receiver<#ty, #borrows, #private::#origin, impl #private::Twin>),
                    quote!(#private::method_twin(#named)),
                )
            }
        };
        let bounds = self.where_clause(needs_size);
        quote! {
            #attributes #[inline]
            #visibility fn #twin #generics(#(#parameters),*) -> #private::Call<#result, #target> #bounds { #body }
        }
    }

    /// The twin of a `#[native]` method. It makes a call an error, which might otherwise find another type's twin.
    pub fn refusing_twin(&self) -> Option<Tokens> {
        let (private, attributes, visibility) =
            (private(), self.sibling_attributes(), self.visibility);
        let (twin, receiver) = (self.sibling_name(TWIN), self.signature.receiver()?);
        let receiver = match &receiver.reference {
            Some((ampersand, _)) => {
                let mutability = receiver.mutability;
                quote!(#ampersand #mutability self)
            }
            None if receiver.colon_token.is_none() => quote!(self),
            None => return None,
        };
        let others = self.signature.inputs.iter().skip(1).map(|_| quote!(_: impl Sized));
        Some(quote! {
            #attributes #[inline]
            #visibility fn #twin(#receiver, #(#others),*) -> #private::NativeMethod { #private::NativeMethod }
        })
    }

    /// The signature of the sibling that gives the callee. Its parameter brings the bounds that the function's own
    /// types imply, except in a trait, where an `impl` may spell those types differently.
    pub fn callee_signature(&self) -> Tokens {
        let (private, callee, visibility) = (private(), self.sibling_name(CALLEE), self.visibility);
        let (generics, bounds) =
            (&self.signature.generics, self.where_clause(self.in_object_trait));
        let types = self.signature.inputs.iter().map(|input| match input {
            FnArg::Receiver(receiver) => &*receiver.ty,
            FnArg::Typed(typed) => &*typed.ty,
        });
        let result = match &self.signature.output {
            ReturnType::Type(_, ty) if !self.diverges() => Some(&**ty),
            _ => None,
        };
        let types = types.chain(result).filter(|_| !self.in_trait);
        let implied = quote!(::core::marker::PhantomData<(#(*const #types,)*)>);
        quote!(#visibility fn #callee #generics(_: #implied) -> &'static #private::Callee #bounds)
    }

    /// The sibling that gives the callee. `hidden` is an expression for `Body::hidden`.
    pub fn callee(&self, marks: &Marks, block: &Block, hidden: &Tokens) -> syn::Result<Tokens> {
        let private = private();
        let meaning = match &marks.kind {
            Kind::Boundary(meaning) => name(meaning).into_token_stream(),
            Kind::Intrinsic(name, constants) => {
                quote!(Intrinsic(#name, || ::std::vec![#(#constants),*]))
            }
            _ => {
                let body = body::translate(self.signature, block, marks.dispatch, hidden)?;
                quote!(Captured(|| #body))
            }
        };
        let (attributes, signature) = (self.sibling_attributes(), self.callee_signature());
        let declared = self.declare(self.owner.as_ref(), marks.dispatch, &meaning);
        Ok(quote!(#attributes #[inline] #signature { use #private as __gradal; #declared }))
    }

    /// An expression for the callee of the function as a member of `owner`.
    pub fn declare(&self, owner: Option<&Tokens>, dispatch: bool, meaning: &Tokens) -> Tokens {
        let function = &self.signature.ident;
        let span = ours(function.span());
        let title = if self.owner.is_some() {
            format!("{}::{function}", self.owner_name)
        } else {
            function.to_string()
        };
        let (file, line) = if self.library {
            ("<built in>".to_owned(), 0)
        } else {
            (function.span().unwrap().file(), line_of(function.span()) as u32)
        };
        let names: Vec<_> = (0..self.signature.inputs.len())
            .map(|index| format_ident!("argument{index}", span = span))
            .collect();
        let (list, arguments) = (nest(&names), self.generic_arguments());
        let owner = owner.map(|owner| quote!(#owner::));
        let mut call = quote_spanned!(span=> #owner #function #arguments(#(#names),*));
        if self.signature.unsafety.is_some() {
            call = quote!(unsafe { #call });
        }
        let result = self.diverges().then(|| quote!(-> __gradal::Diverges));
        quote_spanned! {span=>
            __gradal::declare(
                &__gradal::Declaration {
                    name: #title,
                    location: __gradal::Location { file: #file, line: #line },
                    dispatch: #dispatch,
                },
                |#list| #result { #call },
                __gradal::Meaning::#meaning,
            )
        }
    }
}
