//! Gradal's capture macros and layout derives.

use proc_macro::TokenStream;
use quote::ToTokens;
use syn::visit_mut::VisitMut;

struct Strip;

impl VisitMut for Strip {
    fn visit_attributes_mut(&mut self, attributes: &mut Vec<syn::Attribute>) {
        let ours = ["capture", "boundary", "intrinsic", "native", "dispatch", "explode"];
        attributes.retain(|attribute| !ours.iter().any(|name| attribute.path().is_ident(name)));
    }
}

fn strip(item: TokenStream) -> TokenStream {
    let mut item = syn::parse_macro_input!(item as syn::Item);
    Strip.visit_item_mut(&mut item);
    item.into_token_stream().into()
}

#[proc_macro_attribute]
pub fn capture(_: TokenStream, item: TokenStream) -> TokenStream {
    strip(item)
}

#[proc_macro_attribute]
pub fn boundary(_: TokenStream, item: TokenStream) -> TokenStream {
    strip(item)
}

#[proc_macro_attribute]
pub fn intrinsic(_: TokenStream, item: TokenStream) -> TokenStream {
    strip(item)
}

#[proc_macro_attribute]
pub fn dispatch(_: TokenStream, item: TokenStream) -> TokenStream {
    strip(item)
}

#[proc_macro_attribute]
pub fn tagged(_: TokenStream, item: TokenStream) -> TokenStream {
    strip(item)
}

#[proc_macro_derive(Data)]
pub fn derive_data(_: TokenStream) -> TokenStream {
    TokenStream::new()
}

#[proc_macro_derive(Layout, attributes(untraced))]
pub fn derive_layout(_: TokenStream) -> TokenStream {
    TokenStream::new()
}
