//! Adds siblings to free functions, `impl`s and traits.

use proc_macro2::TokenStream as Tokens;
use quote::{ToTokens, format_ident, quote};
use syn::visit_mut::VisitMut;
use syn::{
    Attribute, FnArg, ImplItem, Item, ItemFn, ItemImpl, ItemTrait, Pat, PatWild, TraitItem, Type,
    Visibility, parse_quote,
};

use crate::function::Function;
use crate::marks::{Kind, Marks};
use crate::support::{CALLEE, ours, private, quiet, refuse, sibling};

/// The author's item comes out even if it cannot be captured, so that one mistake makes one error.
pub fn expand(mut item: Item) -> Tokens {
    let mut errors = Tokens::new();
    let added = match &mut item {
        Item::Fn(function) => free_function(function),
        Item::Impl(block) => implementation(block, &mut errors),
        Item::Trait(declaration) => declaration_of_trait(declaration, &mut errors),
        _ => {
            return syn::Error::new_spanned(item, "expected a function, an `impl` or a trait")
                .into_compile_error();
        }
    };
    let added = added.unwrap_or_else(syn::Error::into_compile_error);
    RemoveLoopMarks.visit_item_mut(&mut item);
    quote!(#item #added #errors)
}

struct RemoveLoopMarks;

impl VisitMut for RemoveLoopMarks {
    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        attributes.retain(|attribute| !attribute.path().is_ident("explode"));
    }
}

fn or_report(result: syn::Result<Tokens>, errors: &mut Tokens) -> Tokens {
    result.unwrap_or_else(|error| {
        errors.extend(error.into_compile_error());
        Tokens::new()
    })
}

/// A method that is marked by itself, in an `impl` that is not, also comes here.
fn free_function(item: &mut ItemFn) -> syn::Result<Tokens> {
    let marks = Marks::take(&mut item.attrs)?;
    if marks.object || marks.library || matches!(marks.kind, Kind::Native) {
        return refuse(&item.sig.ident, "this mark is not for a function");
    }
    let is_method = item.sig.receiver().is_some();
    let function = Function {
        attributes: &item.attrs,
        visibility: &item.vis,
        signature: &item.sig,
        owner: is_method.then(|| quote!(Self)),
        owner_name: "Self",
        in_trait: false,
        in_object_trait: false,
        library: false,
        bounds: marks.bounds.clone(),
    };
    function.check()?;
    let (twin, callee) =
        (function.twin(None), function.callee(&marks, &item.block, &quote!(false))?);
    if is_method {
        return Ok(quote!(#twin #callee));
    }
    let (attributes, visibility) = (function.sibling_attributes(), &item.vis);
    let mut name = item.sig.ident.clone();
    name.set_span(ours(name.span()));
    Ok(quote!(#attributes #visibility struct #name {} #attributes impl #name { #twin #callee }))
}

fn take_item_marks(attributes: &mut Vec<Attribute>, name: impl ToTokens) -> syn::Result<Marks> {
    let marks = Marks::take(attributes)?;
    if marks.dispatch || !matches!(marks.kind, Kind::Captured) {
        return refuse(name, "write `#[capture]` here, and the other marks on the methods");
    }
    Ok(marks)
}

/// Required of each `impl` of a captured trait. Without it, one that is not captured could override a method and yet
/// inherit the default's twin.
fn proof_of_capture() -> Tokens {
    quote!(fn __the_impl_needs_capture_too(&self))
}

/// Makes it an error for a trait and its `impl` to disagree on whether a method is `#[native]`.
fn proof_of_native(function: &Function) -> Tokens {
    let (attributes, name) =
        (function.sibling_attributes(), sibling("__native", &function.signature.ident));
    let bound = function.in_object_trait.then(|| quote!(where Self: ::core::marker::Sized));
    quote!(#attributes #[inline] fn #name() #bound {})
}

fn implementation(block: &mut ItemImpl, errors: &mut Tokens) -> syn::Result<Tokens> {
    let Marks { library, object, bounds, .. } = take_item_marks(&mut block.attrs, &block.self_ty)?;
    if object {
        return refuse(
            &block.self_ty,
            "`#[capture(dyn)]` goes on the trait, and `#[capture]` on its `impl`s",
        );
    }
    let trait_path = block.trait_.as_ref().map(|(_, path, _)| path);
    let owner = trait_path.map_or_else(|| quote!(Self), |path| quote!(<Self as #path>));
    let owner_name = match &*block.self_ty {
        Type::Path(ty) => {
            ty.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default()
        }
        other => other.to_token_stream().to_string(),
    };
    let (mut added, mut declared) = (Tokens::new(), Tokens::new());
    for member in &mut block.items {
        let ImplItem::Fn(method) = member else { continue };
        let marks = Marks::take(&mut method.attrs);
        let function = Function {
            attributes: &method.attrs,
            visibility: &method.vis,
            signature: &method.sig,
            owner: Some(owner.clone()),
            owner_name: &owner_name,
            in_trait: trait_path.is_some(),
            in_object_trait: false,
            library,
            bounds: marks.iter().flat_map(|marks| &marks.bounds).chain(&bounds).cloned().collect(),
        };
        let siblings = marks.and_then(|marks| {
            if matches!(marks.kind, Kind::Native) {
                let refusal = if trait_path.is_some() {
                    Some(proof_of_native(&function))
                } else {
                    function.refusing_twin()
                };
                return Ok(refusal.unwrap_or_default());
            }
            function.check()?;
            let can_be_named =
                |path: &syn::Path| path.segments.iter().all(|segment| segment.arguments.is_none());
            let hidden = match trait_path {
                Some(path)
                    if !library && can_be_named(path) && function.generic_arguments().is_none() =>
                {
                    is_hidden(&owner, &method.sig.ident)
                }
                _ => quote!(false),
            };
            let (twin, callee) = (
                trait_path.is_none().then(|| function.twin(None)),
                function.callee(&marks, &method.block, &hidden)?,
            );
            Ok(quote!(#twin #callee))
        });
        added.extend(or_report(siblings, errors));
        if library {
            let (twin, callee, mut signature) =
                (function.twin(None), function.callee_signature(), method.sig.clone());
            for input in &mut signature.inputs {
                if let FnArg::Typed(typed) = input {
                    *typed.pat = Pat::Wild(PatWild {
                        attrs: Vec::new(),
                        underscore_token: Default::default(),
                    });
                }
            }
            declared.extend(quote!(#signature; #twin #callee;));
            method.attrs.push(parse_quote!(#[inline]));
        }
    }
    if trait_path.is_some() && !library {
        let (quiet, proof) = (quiet(), proof_of_capture());
        added.extend(quote!(#quiet #[inline] #proof {}));
    }
    let declaration = library.then(|| quote!(#[doc(hidden)] pub trait #trait_path { #declared }));
    block.items.push(ImplItem::Verbatim(added));
    Ok(declaration.unwrap_or_default())
}

/// An expression for whether `Self::method` is not the trait's although its sibling is. A call would then run one
/// function natively and record another.
fn is_hidden(owner: &Tokens, method: &syn::Ident) -> Tokens {
    let callee = sibling(CALLEE, method);
    quote! {
        !__gradal::is_same_item(Self::#method, #owner::#method)
            && __gradal::is_same_item(Self::#callee, #owner::#callee)
    }
}

fn declaration_of_trait(item: &mut ItemTrait, errors: &mut Tokens) -> syn::Result<Tokens> {
    let Marks { object, bounds: extra, .. } = take_item_marks(&mut item.attrs, &item.ident)?;
    let (private, quiet, name) = (private(), quiet(), &item.ident);
    let (_, arguments, bounds) = item.generics.split_for_impl();
    let (this, owner_name) = (quote!(#name #arguments), name.to_string());
    let table = format_ident!("__{name}Table");
    let with = |extra: syn::GenericParam| {
        let mut generics = item.generics.clone();
        generics.params.push(extra);
        generics.split_for_impl().0.to_token_stream()
    };
    let (for_any_type, for_any_object) =
        (with(parse_quote!(__Type: #this)), with(parse_quote!('__object)));

    let (mut added, mut beside, mut entries) = (Tokens::new(), Tokens::new(), Vec::new());
    for member in &mut item.items {
        let TraitItem::Fn(method) = member else { continue };
        let marks = Marks::take(&mut method.attrs);
        let function = Function {
            attributes: &method.attrs,
            visibility: &Visibility::Inherited,
            signature: &method.sig,
            owner: Some(quote!(<Self as #this>)),
            owner_name: &owner_name,
            in_trait: true,
            in_object_trait: object,
            library: false,
            bounds: marks.iter().flat_map(|marks| &marks.bounds).chain(&extra).cloned().collect(),
        };
        let siblings = marks.and_then(|marks| {
            let callee = match (&marks.kind, &method.default) {
                (Kind::Native, _) => return Ok(proof_of_native(&function)),
                (_, Some(block)) => function.callee(&marks, block, &quote!(false))?,
                (Kind::Captured, None) if !marks.dispatch => {
                    let (attributes, signature) = (function.sibling_attributes(), function.callee_signature());
                    quote!(#attributes #signature;)
                }
                _ => return refuse(&method.sig.ident, "this mark goes on the method in each `impl`, where its body is"),
            };
            function.check()?;
            let in_table = object && function.borrows() && method.sig.generics.where_clause.is_none();
            let index = entries.len() as u32;
            let twin = function.twin(in_table.then(|| quote!(#private::Virtual<dyn #this + 'static, #index>)));
            if in_table {
                let (callee, object) = (sibling(CALLEE, &method.sig.ident), quote!(dyn #this + '__object));
                let resolver = quote!(Dynamic(|words| unsafe {
                    let object = ::core::mem::transmute::<[u64; 2], &(#object)>(words);
                    <#object as #table #arguments>::__method(object, #index)
                }));
                let dynamic = function.declare(Some(&quote!(<#object as #this>)), false, &resolver);
                let own = quote!(<__Type as #this>::#callee(::core::marker::PhantomData));
                let attributes = function.sibling_attributes();
                beside.extend(quote! {
                    #attributes
                    impl #for_any_type #private::Implements<__Type, #index> for dyn #this + 'static #bounds {
                        fn callee() -> &'static #private::Callee { #own }
                    }
                    #attributes
                    impl #for_any_object #private::Implements<#object, #index> for dyn #this + 'static #bounds {
                        #[inline]
                        fn callee() -> &'static #private::Callee { use #private as __gradal; #dynamic }
                    }
                });
                let conditions = method.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg"));
                entries.push(quote!(#(#conditions)* #index => #own,));
            }
            Ok(quote!(#twin #callee))
        });
        added.extend(or_report(siblings, errors));
    }
    if object {
        let (visibility, generics) = (&item.vis, &item.generics);
        beside.extend(quote! {
            #[doc(hidden)] #quiet
            #visibility trait #table #generics #bounds {
                fn __method(&self, index: u32) -> &'static #private::Callee;
            }
            #quiet
            impl #for_any_type #table #arguments for __Type #bounds {
                fn __method(&self, index: u32) -> &'static #private::Callee {
                    match index { #(#entries)* _ => #private::any() }
                }
            }
        });
        let supertrait = parse_quote!(#table #arguments);
        item.supertraits.push(supertrait);
    }
    let proof = proof_of_capture();
    item.items.push(TraitItem::Verbatim(quote!(#added #[doc(hidden)] #proof;)));
    Ok(beside)
}
