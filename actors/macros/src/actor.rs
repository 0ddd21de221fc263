//! Generating `impl Actor`, with its hooks.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Error, Generics, Ident, Path, Result, Type};

use crate::method::Method;

const PLAIN_HOOKS: [&str; 6] =
    ["batch_started", "batch_limit", "emptied", "idle", "stopping", "stopped"];
const QUEUE_HOOKS: &[&str] = PLAIN_HOOKS.split_at(4).0;

/// Names for the message and the context that no argument of the user's can shadow.
pub fn local_names() -> (Ident, Ident) {
    (Ident::new("message", Span::mixed_site()), Ident::new("cx", Span::mixed_site()))
}

/// The bodies of `Actor::handle`, `Actor::handle_plain` and the handler in `Actor::DIRECT`.
pub struct Dispatch {
    pub any: TokenStream,
    pub plain: TokenStream,
    /// A function of the actor and a message.
    pub direct: Option<TokenStream>,
}

pub fn implement(
    owner: &Type,
    generics: &Generics,
    root: &Path,
    message_type: &TokenStream,
    handle_type: &TokenStream,
    hooks: &[Method],
    Dispatch { any, plain, direct }: Dispatch,
) -> Result<TokenStream> {
    let (message, cx) = local_names();
    let misses_calls = |hook: &&Method| QUEUE_HOOKS.iter().any(|name| hook.name == name);
    if let Some(hook) = hooks.iter().find(misses_calls).filter(|_| direct.is_some()) {
        let message = "a `direct` service cannot have this hook, since calls that skip the mailbox would not set it off";
        return Err(Error::new_spanned(&hook.name, message));
    }
    let direct = direct.map(|handler| {
        quote! {
            const DIRECT: ::core::option::Option<#root::Direct<Self>> =
                ::core::option::Option::Some(#root::Direct::new(#handler));
        }
    });
    let hooks = hooks.iter().map(|method| hook(method, root, &cx)).collect::<Result<Vec<_>>>()?;
    let (generics, _, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        #[allow(unused_variables, clippy::multiple_bound_locations)]
        impl #generics #root::Actor for #owner #bounds {
            type Message = #message_type;
            type Handle = #handle_type;
            #direct

            #[inline]
            async fn handle(&mut self, #message: Self::Message, #cx: &mut #root::Context<Self>) {
                #any
            }

            #[inline]
            fn handle_plain(&mut self, #message: Self::Message, #cx: &mut #root::Context<Self>)
                -> ::core::option::Option<Self::Message>
            {
                #plain
            }

            #(#hooks)*
        }
    })
}

fn hook(method: &Method, root: &Path, cx: &Ident) -> Result<TokenStream> {
    let Method { name, cfgs, .. } = method;
    let kind = name.to_string();
    let arguments = method.arguments().0;
    if method.answers_later() || arguments.len() != usize::from(kind == "act" || kind == "inquired")
    {
        let message = match &*kind {
            "act" => {
                "the `act` hook takes the action's name as a `&str`, and optionally `&mut Context<Self>`"
            }
            "inquired" => {
                "the `inquired` hook takes an `Inquiry`, and optionally `&mut Context<Self>`"
            }
            _ => "a hook takes no arguments but `&mut Context<Self>`",
        };
        return Err(Error::new_spanned(name, message));
    }
    let call = method.invoke(&quote!(Self), &quote!(self), cx);
    let context = quote!(#cx: &mut #root::Context<Self>);
    let result = quote!(::core::result::Result<(), #root::BoxError>);
    let returns_nothing = matches!(&method.answer, Type::Tuple(unit) if unit.elems.is_empty());
    let fallible = if returns_nothing {
        quote!(#call; ::core::result::Result::Ok(()))
    } else {
        quote_spanned!(name.span()=> ::core::result::Result::map_err(#call, ::core::convert::Into::into))
    };
    let function = match &*kind {
        "started" => quote!(async fn started(&mut self, #context) -> #result { #fallible }),
        "act" => {
            quote!(async fn act(&mut self, #(#arguments: &str,)* #context) -> #result { #fallible })
        }
        "inquired" => {
            quote!(async fn inquired(&mut self, #(#arguments: #root::Inquiry,)* #context) { #call })
        }
        "report" if method.is_async || method.takes_context() => {
            return Err(Error::new_spanned(
                name,
                "the `report` hook is `fn report(&self) -> Report`",
            ));
        }
        "report" => quote!(fn report(&self) -> #root::Report { #call }),
        plain if PLAIN_HOOKS.contains(&plain) && !returns_nothing => {
            let message =
                format!("the `{name}` hook returns nothing; to fail, call `Context::fail`");
            return Err(Error::new_spanned(&method.answer, message));
        }
        plain if PLAIN_HOOKS.contains(&plain) => {
            quote!(async fn #name(&mut self, #context) { #call })
        }
        _ => {
            let known = PLAIN_HOOKS.join("`, `");
            let message = format!(
                "there is no hook `{name}`; the hooks are `started`, `{known}`, `report`, `act` and `inquired`"
            );
            return Err(Error::new_spanned(name, message));
        }
    };
    let idle_after = (kind == "idle").then(|| {
        quote! {
            #(#cfgs)*
            const IDLE_AFTER: ::core::option::Option<::core::time::Duration> =
                ::core::option::Option::Some(::core::time::Duration::from_secs(1));
        }
    });
    Ok(quote!(#idle_after #(#cfgs)* #function))
}
