//! `#[derive(Data)]` and `#[tagged]`.

use proc_macro2::TokenStream as Tokens;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Data, DeriveInput, Lifetime, Type, parse_quote};

use crate::layout::{Case, is_generic, layout, rebind};
use crate::support::{nest, ours, private, quiet, refuse};

/// The fields of a case as a `List`.
struct Payload {
    ty: Tokens,
    /// The pattern or expression of the list, over the case's names.
    value: Tokens,
}

impl Payload {
    fn of(case: &Case) -> Payload {
        let private = private();
        let member = |(field, name): (&syn::Field, _)| match &field.ty {
            ty @ Type::BareFn(_) => (quote!(#private::Code<#ty>), quote!(#private::Code(#name))),
            ty => (quote!(#ty), quote!(#name)),
        };
        let (types, values): (Vec<_>, Vec<_>) =
            case.fields.iter().zip(case.names()).map(member).unzip();
        Payload { ty: nest(types), value: nest(values) }
    }
}

/// `unsafe impl Data`, from its members, and the layout that goes with it.
fn implement(
    input: &DeriveInput,
    cases: &[Case],
    scalars: &Tokens,
    describe: &Tokens,
    [read, write]: [Tokens; 2],
) -> Tokens {
    let (private, quiet, ty) = (private(), quiet(), &input.ident);
    let mut generics = input.generics.clone();
    for field in cases.iter().flat_map(|case| case.fields) {
        let ty = &field.ty;
        if is_generic(ty, &input.generics)
            && !matches!(ty, Type::BareFn(_) | Type::Reference(_) | Type::Ptr(_))
        {
            generics.make_where_clause().predicates.push(parse_quote!(#ty: #private::Data));
        }
    }
    let (generics, arguments, bounds) = generics.split_for_impl();
    let layout = layout(input, cases, &quote!(#private::ByData));
    quote! {
        #layout
        #quiet
        unsafe impl #generics #private::Data for #ty #arguments #bounds {
            #scalars
            #[inline]
            fn describe() -> #private::Description { #private::Description::#describe }
            #[inline(always)]
            unsafe fn from_words(words: *const u64) -> Self { unsafe { #read } }
            #[inline(always)]
            unsafe fn into_words(self, words: *mut u64) { unsafe { #write } }
        }
    }
}

pub fn derive(input: &DeriveInput) -> syn::Result<Tokens> {
    let (private, cases) = (private(), Case::all(input)?);
    let payloads: Vec<Payload> = cases.iter().map(Payload::of).collect();
    let lists: Vec<Tokens> =
        payloads.iter().map(|Payload { ty, .. }| quote!(<#ty as #private::List>)).collect();
    let values: Vec<&Tokens> = payloads.iter().map(|payload| &payload.value).collect();
    let wholes: Vec<Tokens> = cases.iter().map(Case::with_names).collect();

    if let Data::Struct(_) = input.data {
        let (list, value, whole) = (&lists[0], values[0], &wholes[0]);
        let scalars = quote! {
            const SCALARS: #private::Scalars = #list::SCALARS;
            const NEVER_NULL: bool = #list::NEVER_NULL;
        };
        let methods = [
            quote!(let #value = #list::from_words(words); #whole),
            quote!(let #whole = self; #list::into_words(#value, words)),
        ];
        return Ok(implement(
            input,
            &cases,
            &scalars,
            &quote!(structure::<Self>(#list::describe)),
            methods,
        ));
    }
    if cases.iter().all(|case| matches!(case.fields, syn::Fields::Unit)) {
        return Ok(fieldless(input, &cases));
    }
    let (types, indices): (Vec<_>, Vec<_>) =
        payloads.iter().map(|payload| &payload.ty).zip(0u64..).unzip();
    let scalars = quote!(const SCALARS: #private::Scalars = #private::Scalars::variants(&[#(#lists::SCALARS),*]););
    let read = quote! {
        match words.read() {
            #(#indices => { let #values = #private::read_variant::<Self, #types>(words); #wholes })*
            _ => ::core::hint::unreachable_unchecked(),
        }
    };
    let write = quote! {
        match self { #(#wholes => #private::write_variant::<Self, #types>(#indices, #values, words),)* }
    };
    Ok(implement(
        input,
        &cases,
        &scalars,
        &quote!(enumeration::<Self>(&[#(#lists::describe),*])),
        [read, write],
    ))
}

fn fieldless(input: &DeriveInput, cases: &[Case]) -> Tokens {
    let (private, quiet, ty) = (private(), quiet(), &input.ident);
    let paths = cases.iter().map(|case| &case.path);
    let scalars = quote! {
        const SCALARS: #private::Scalars = #private::Scalars::integer(::core::mem::size_of::<Self>());
    };
    let methods = [
        quote!(words.cast::<Self>().read()),
        quote!(words.write(const { <Self as #private::Data>::SCALARS.types()[0] }.truncate(self as u64))),
    ];
    let data = implement(
        input,
        cases,
        &scalars,
        &quote!(fieldless::<Self>(&[#(#paths as i128),*])),
        methods,
    );
    let (generics, arguments, _) = input.generics.split_for_impl();
    // The binder keeps the bound from being an error for an enum that has no `==`.
    quote! {
        #data
        #quiet
        unsafe impl #generics #private::Equality for #ty #arguments where for<'any> Self: ::core::cmp::PartialEq {
            #[inline]
            fn is_structural() -> bool { #private::variants_are_distinct::<Self>() }
        }
    }
}

struct MakeStatic;

impl VisitMut for MakeStatic {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        *lifetime = Lifetime::new("'static", lifetime.span());
    }
}

pub fn tagged(mut input: DeriveInput) -> syn::Result<Tokens> {
    let (private, quiet) = (private(), quiet());
    if let Some(parameter) = input
        .generics
        .params
        .iter()
        .find(|parameter| !matches!(parameter, syn::GenericParam::Lifetime(_)))
    {
        return refuse(parameter, "a tagged enum can be generic only over a lifetime");
    }
    let Data::Enum(data) = &mut input.data else {
        return refuse(&input.ident, "only an enum can be `#[tagged]`");
    };
    let (mut earlier, mut tags, mut checks) = (Vec::new(), Vec::new(), Vec::new());
    for variant in &mut data.variants {
        if variant.discriminant.is_some() {
            return refuse(variant, "`#[tagged]` chooses the tags");
        }
        if variant.fields.len() > usize::from(!tags.is_empty()) {
            return refuse(
                variant,
                "the first variant of a tagged enum has no field, and the others have at most one",
            );
        }
        let mut ty: Type =
            variant.fields.iter().next().map_or_else(|| parse_quote!(()), |field| field.ty.clone());
        let span = ours(ty.span());
        if let Type::BareFn(_) = ty {
            ty = parse_quote!(usize);
        }
        MakeStatic.visit_type_mut(&mut ty);
        earlier.push(quote_spanned!(span=> <#ty as #private::Data>::SCALARS));
        checks.push(quote_spanned!(span=> #private::check_payload::<#ty>();));
        let tag = quote_spanned!(span=> #private::Scalars::tag(&[#(#earlier),*]));
        variant.discriminant = Some((Default::default(), syn::Expr::Verbatim(tag.clone())));
        tags.push(tag);
    }
    if data.variants.iter().all(|variant| variant.fields.is_empty()) {
        return refuse(
            &input.ident,
            "a tagged enum needs a variant with a payload; derive `Data` for this one",
        );
    }

    let cases = Case::all(&input)?;
    let payloads: Vec<Payload> = cases.iter().map(Payload::of).collect();
    let (types, values): (Vec<_>, Vec<_>) =
        payloads.iter().map(|payload| (&payload.ty, &payload.value)).unzip();
    let wholes = cases.iter().map(Case::with_names);
    let scalars = quote!(const SCALARS: #private::Scalars = #private::Scalars::TAGGED;);
    let describe = quote! {
        tagged::<Self>(&[#(<#types as #private::List>::describe),*], &const { [#(#tags as i128),*] })
    };
    let write = quote! {
        words.write((&raw const self).cast::<u64>().read());
        words.add(1).write(0);
        match self { #(#wholes => <#types as #private::List>::into_words(#values, words.add(1)),)* }
    };
    let data = implement(
        &input,
        &cases,
        &scalars,
        &describe,
        [quote!(words.cast::<Self>().read()), write],
    );
    let (ty, rebind) = (&input.ident, rebind(&input)?);
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    let elided = input.generics.lifetimes().map(|_| quote!('static));
    Ok(quote! {
        #[repr(u64)]
        #input
        #data
        #rebind
        const _: () = {
            #(#checks)*
            ::core::assert!(::core::mem::size_of::<#ty<#(#elided),*>>() == 16, "a tagged enum is two words");
        };
        #quiet
        unsafe impl #generics #private::Tagged for #ty #arguments #bounds {}
        #quiet
        unsafe impl #generics #private::Trace for #ty #arguments #bounds {
            const TRACED: bool = true;
            #[inline(always)]
            fn trace(&self, tracer: &mut #private::Tracer) { tracer.visit(self) }
        }
    })
}
