//! `#[derive(Layout)]`, and the parts of it that `Data` and `#[tagged]` share.

use proc_macro2::TokenStream as Tokens;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Data, DeriveInput, Field, Fields, GenericParam, Generics, Ident, Member, Type, parse_quote,
};

use crate::support::{name, ours, private, quiet, refuse};

/// A struct, or a variant of an enum.
pub struct Case<'a> {
    pub name: &'a Ident,
    /// `Self` or `Self::Variant`.
    pub path: Tokens,
    pub fields: &'a Fields,
}

impl Case<'_> {
    pub fn all(input: &DeriveInput) -> syn::Result<Vec<Case<'_>>> {
        match &input.data {
            Data::Struct(data) => {
                Ok(vec![Case { name: &input.ident, path: quote!(Self), fields: &data.fields }])
            }
            Data::Enum(data) if !data.variants.is_empty() => {
                let variants =
                    data.variants.iter().map(|variant| (&variant.ident, &variant.fields));
                Ok(variants
                    .map(|(name, fields)| Case { name, path: quote!(Self::#name), fields })
                    .collect())
            }
            _ => refuse(&input.ident, "expected a struct, or an enum that has variants"),
        }
    }

    /// A variable for each field.
    pub fn names(&self) -> Vec<Ident> {
        (0..self.fields.len()).map(|index| name(&format!("field{index}"))).collect()
    }

    /// The pattern that binds [`Self::names`], or the expression that builds the value from them.
    pub fn with_names(&self) -> Tokens {
        let (path, members, names) = (&self.path, self.fields.members(), self.names());
        quote!(#path { #(#members: #names),* })
    }
}

/// The type parameters that `ty` holds directly or as arguments, and the associated types of them that it does.
fn generic_parts(ty: &Type, generics: &Generics, found: &mut Vec<Type>) {
    struct Finder<'a>(&'a Generics, &'a mut Vec<Type>);

    impl syn::visit::Visit<'_> for Finder<'_> {
        fn visit_type(&mut self, ty: &Type) {
            let Type::Path(path) = ty else { return syn::visit::visit_type(self, ty) };
            let (first, last) = (
                &path.path.segments[0].ident,
                &path.path.segments[path.path.segments.len() - 1].ident,
            );
            if path.qself.is_some()
                || self.0.type_params().any(|parameter| parameter.ident == *first)
            {
                self.1.push(ty.clone());
            } else if last != "PhantomData" {
                syn::visit::visit_type(self, ty);
            }
        }
    }

    syn::visit::Visit::visit_type(&mut Finder(generics, found), ty);
}

pub fn is_generic(ty: &Type, generics: &Generics) -> bool {
    let mut found = Vec::new();
    generic_parts(ty, generics, &mut found);
    !found.is_empty()
}

/// `unsafe impl Layout<source>`.
pub fn layout(input: &DeriveInput, cases: &[Case], source: &Tokens) -> Tokens {
    let (private, quiet, ty) = (private(), quiet(), &input.ident);
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    let variants = cases.iter().map(|case| {
        let name = case.name.unraw().to_string();
        let fields = case.fields.members().map(|member| member_name(&member));
        quote!((#name, &[#(#fields),*]))
    });
    let parts = if let Data::Struct(data) = &input.data {
        let members = data.fields.members();
        quote!(const OFFSETS: &'static [usize] = &[#(::core::mem::offset_of!(Self, #members)),*];)
    } else {
        let (paths, indices) = (cases.iter().map(|case| &case.path), 0..cases.len() as u32);
        let addresses = cases.iter().flat_map(|case| {
            let path = &case.path;
            let arm = move |(index, member)| {
                quote! {
                    (#path { #member: field, .. }, #index) => ::core::ptr::from_ref(field).cast(),
                }
            };
            (0u32..).zip(case.fields.members()).map(arm)
        });
        quote! {
            const IS_ENUM: bool = true;
            #[inline]
            fn variant(&self) -> u32 { match self { #(#paths { .. } => #indices,)* } }
            #[inline]
            fn field(&self, index: u32) -> *const () { match (self, index) { #(#addresses)* _ => ::core::ptr::null() } }
        }
    };
    quote! {
        #quiet
        unsafe impl #generics #private::Layout<#source> for #ty #arguments #bounds {
            const VARIANTS: &'static [#private::VariantNames] = &[#(#variants),*];
            #parts
        }
    }
}

pub fn member_name(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    }
}

fn is_traced(field: &Field) -> bool {
    !field.attrs.iter().any(|attribute| attribute.path().is_ident("untraced"))
}

/// `unsafe impl Rebind`. A type parameter with no bounds is rebound too; any other stays, so it must be `'static`.
pub fn rebind(input: &DeriveInput) -> syn::Result<Tokens> {
    let (private, quiet, ty) = (private(), quiet(), &input.ident);
    if let Some(second) = input.generics.lifetimes().nth(1) {
        return refuse(
            second,
            "a type in the heap has at most one lifetime, that of its references",
        );
    }
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    let mut predicates: Vec<Tokens> =
        bounds.iter().flat_map(|clause| &clause.predicates).map(|own| quote!(#own)).collect();
    let mut rebound = Vec::new();
    for parameter in &input.generics.params {
        rebound.push(match parameter {
            GenericParam::Lifetime(_) => quote!('__other),
            GenericParam::Const(syn::ConstParam { ident, .. }) => quote!(#ident),
            GenericParam::Type(syn::TypeParam { ident, bounds: own, .. }) => {
                let is_free = own.is_empty() && bounds.is_none();
                predicates.push(if is_free {
                    quote!(#ident: #private::Rebind)
                } else {
                    quote!(#ident: 'static)
                });
                if is_free {
                    quote!(<#ident as #private::Rebind>::Of<'__other>)
                } else {
                    quote!(#ident)
                }
            }
        });
    }
    Ok(quote! {
        #quiet
        unsafe impl #generics #private::Rebind for #ty #arguments where #(#predicates,)* {
            type Of<'__other> = #ty<#(#rebound),*>;
        }
    })
}

fn trace(input: &DeriveInput, cases: &[Case]) -> Tokens {
    let (private, quiet, ty) = (private(), quiet(), &input.ident);
    let mut generics = input.generics.clone();
    let (mut flags, mut arms) = (Vec::new(), Vec::new());
    for case in cases {
        let mut steps = Vec::new();
        for (field, name) in case.fields.iter().zip(case.names()) {
            let (ty, span) = (&field.ty, ours(field.ty.span()));
            if is_traced(field) {
                // A bound on the whole field would make a recursive type's `impl` depend on itself.
                let mentions_self = |tokens: String| {
                    tokens
                        .split(|c: char| !c.is_alphanumeric() && c != '_')
                        .any(|word| input.ident == word || word == "Self")
                };
                let mut parts = Vec::new();
                if mentions_self(quote!(#ty).to_string()) {
                    generic_parts(ty, &input.generics, &mut parts);
                    parts.retain(
                        |part| !matches!(part, Type::Path(path) if path.path.get_ident().is_some()),
                    );
                } else if is_generic(ty, &input.generics) {
                    parts.push(ty.clone());
                }
                let bound = |part| -> syn::WherePredicate { parse_quote!(#part: #private::Trace) };
                generics.make_where_clause().predicates.extend(parts.iter().map(bound));
                flags.push(quote_spanned!(span=> <#ty as #private::Trace>::TRACED));
                steps.push(quote_spanned!(span=> #private::Trace::trace(#name, tracer);));
            } else {
                if is_generic(ty, &input.generics) {
                    generics.make_where_clause().predicates.push(parse_quote!(#ty: 'static));
                }
                steps.push(quote_spanned!(span=> #private::untraced::<#ty>();));
            }
        }
        let pattern = case.with_names();
        arms.push(quote!(#pattern => { #(#steps)* }));
    }
    let (generics, arguments, bounds) = generics.split_for_impl();
    let tracer = name("tracer");
    quote! {
        #quiet
        unsafe impl #generics #private::Trace for #ty #arguments #bounds {
            const TRACED: bool = false #(|| #flags)*;
            #[inline]
            fn trace(&self, #tracer: &mut #private::Tracer) { match self { #(#arms)* } }
        }
    }
}

pub fn derive(input: &DeriveInput) -> syn::Result<Tokens> {
    let (private, cases) = (private(), Case::all(input)?);
    let (layout, trace, rebind) =
        (layout(input, &cases, &quote!(#private::Declared)), trace(input, &cases), rebind(input)?);
    Ok(quote!(#layout #trace #rebind))
}
