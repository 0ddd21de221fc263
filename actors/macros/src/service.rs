//! Sorting an impl block's or a trait's methods, and choosing what to generate for it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{
    Attribute, Error, Generics, ImplItem, ItemImpl, ItemTrait, Result, TraitItem, Type, Visibility,
    parse_quote,
};

use crate::Crates;
use crate::actor::{self, Dispatch};
use crate::method::Method;
use crate::protocol::Protocol;
use crate::route::is_route;

pub fn from_impl(block: &mut ItemImpl, crates: &Crates, direct: bool) -> Result<TokenStream> {
    let root = &crates.root;
    let owner = (*block.self_ty).clone();
    let of_trait = block.trait_.as_ref().map(|(path, _)| path.clone());
    let (mut exposed, mut hooks, mut hook_items) = (Vec::new(), Vec::new(), Vec::new());
    block.items.retain_mut(|item| {
        let ImplItem::Fn(function) = item else { return true };
        let is_hook = take_hook_mark(&mut function.attrs);
        let method = || Method::read(&function.sig, &function.attrs, function.vis.clone());
        let is_public = !matches!(function.vis, Visibility::Inherited);
        if is_hook {
            hooks.push(method());
        } else if of_trait.is_none() && is_public && function.sig.receiver().is_some() {
            exposed.push(method().and_then(|method| method.expose(Some(&owner))));
        } else if let Some(route) = function.attrs.iter().find(|attribute| is_route(attribute)) {
            let message = "a route goes on a `pub` method, or on a method of the service's trait";
            exposed.push(Err(Error::new_spanned(route, message)));
        }
        function.attrs.retain(|attribute| !is_route(attribute));
        // A hook is no method of the trait, so it moves to a block of its own.
        let moves = is_hook && of_trait.is_some();
        hook_items.extend(moves.then(|| function.clone()));
        !moves
    });
    let (hooks, exposed) = (all(hooks)?, all(exposed)?);
    require_static(&mut block.generics)?;
    let (generics, _, bounds) = block.generics.split_for_impl();

    if let Some(mut message) = of_trait {
        if let Some(last) = message.segments.last_mut() {
            last.ident = format_ident!("{}Message", last.ident);
        }
        let handle = quote!(<#message as #root::Protocol>::Handle);
        let path = &block.trait_.as_ref().map(|(path, _)| path);
        let (taken, cx) = actor::local_names();
        let dispatch = Dispatch {
            any: quote!(<Self as #path>::dispatch_message(self, #taken, #cx).await),
            plain: quote!(<Self as #path>::dispatch_plain_message(self, #taken, #cx)),
            direct: direct.then(|| quote!(<Self as #path>::dispatch_direct_message)),
        };
        let actor = actor::implement(
            &owner,
            &block.generics,
            root,
            &quote!(#message),
            &handle,
            &hooks,
            dispatch,
        )?;
        return Ok(quote!(impl #generics #owner #bounds { #(#hook_items)* } #actor));
    }

    let Type::Path(type_path) = &owner else {
        return Err(Error::new_spanned(
            owner,
            "`#[service]` needs the name of a struct or an enum here",
        ));
    };
    let name = &type_path.path.segments.last().expect("a path has a segment").ident;
    if exposed.is_empty() && hooks.is_empty() {
        let message =
            "this service exposes nothing: mark at least one method that takes `self` as `pub`";
        return Err(Error::new_spanned(name, message));
    }
    let protocol = Protocol::new(name, parse_quote!(pub), &block.generics, exposed, crates)?;
    let (message, handle) = protocol.types();
    let dispatch = protocol.dispatch(&quote!(Self), direct);
    let actor =
        actor::implement(&owner, &protocol.sendable(), root, &message, &handle, &hooks, dispatch)?;
    let items = protocol.items()?;
    Ok(quote!(#items #actor))
}

pub fn from_trait(definition: &mut ItemTrait, crates: &Crates) -> Result<TokenStream> {
    let root = &crates.root;
    let methods = definition.items.iter_mut().filter_map(|item| {
        let TraitItem::Fn(function) = item else { return None };
        if take_hook_mark(&mut function.attrs) {
            let message = "a hook belongs to an implementation, not to the trait";
            return Some(Err(Error::new_spanned(&function.sig.ident, message)));
        }
        function.sig.receiver()?;
        let method = Method::read(&function.sig, &function.attrs, parse_quote!(pub));
        function.attrs.retain(|attribute| !is_route(attribute));
        Some(method.and_then(|method| method.expose(None)))
    });
    let methods = all(methods.collect())?;
    require_static(&mut definition.generics)?;
    let protocol = Protocol::new(
        &definition.ident,
        definition.vis.clone(),
        &definition.generics,
        methods,
        crates,
    )?;
    let (message_type, _) = protocol.types();
    let (message, cx) = actor::local_names();
    let (name, (_, arguments, _)) = (&definition.ident, definition.generics.split_for_impl());
    let Dispatch { any, plain, direct } =
        protocol.dispatch(&quote!(<Self as #name #arguments>), true);
    let items = protocol.items()?;
    // Dispatching here spares each implementation from knowing the trait's other methods.
    definition.items.push(parse_quote! {
        #[doc(hidden)]
        async fn dispatch_message(&mut self, #message: #message_type, #cx: &mut #root::Context<Self>) {
            #any
        }
    });
    definition.items.push(parse_quote! {
        #[doc(hidden)]
        #[inline]
        #[allow(unused_variables)]
        fn dispatch_plain_message(&mut self, #message: #message_type, #cx: &mut #root::Context<Self>)
            -> ::core::option::Option<#message_type>
        {
            #plain
        }
    });
    definition.items.push(parse_quote! {
        #[doc(hidden)]
        #[allow(unused_variables, clippy::redundant_closure_call)]
        fn dispatch_direct_message(&mut self, #message: #message_type)
            -> ::core::option::Option<#message_type>
        {
            (#direct)(self, #message)
        }
    });
    definition.attrs.push(parse_quote!(#[allow(async_fn_in_trait, dead_code)]));
    definition.supertraits.push(parse_quote!(#root::Actor<Message = #message_type>));
    Ok(items)
}

/// Adds the bound that every actor needs, which would otherwise be asked for in a dozen errors.
fn require_static(generics: &mut Generics) -> Result<()> {
    if let Some(lifetime) = generics.lifetimes().next() {
        return Err(Error::new_spanned(
            lifetime,
            "an actor outlives its caller, so it cannot borrow",
        ));
    }
    generics.type_params_mut().for_each(|parameter| parameter.bounds.push(parse_quote!('static)));
    Ok(())
}

fn take_hook_mark(attributes: &mut Vec<Attribute>) -> bool {
    attributes.extract_if(.., |attribute| attribute.path().is_ident("hook")).count() > 0
}

/// Every method, or every method's error.
fn all(methods: Vec<Result<Method>>) -> Result<Vec<Method>> {
    let errors = methods.iter().filter_map(|method| method.as_ref().err().cloned());
    let combined = errors.reduce(|mut all, error| {
        all.combine(error);
        all
    });
    combined.map_or_else(|| methods.into_iter().collect(), Err)
}
