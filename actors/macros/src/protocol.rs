//! Generating a service's message enum and handle.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Error, Generics, Ident, Path, Result, Type, Visibility, parse_quote, parse_quote_spanned,
};

use crate::Crates;
use crate::actor::{self, Dispatch};
use crate::method::Method;

pub struct Protocol {
    service: Ident,
    message: Ident,
    handle: Ident,
    visibility: Visibility,
    generics: Generics,
    pub methods: Vec<Method>,
    pub root: Path,
    pub bundle: Option<Path>,
}

impl Protocol {
    pub fn new(
        service: &Ident,
        visibility: Visibility,
        generics: &Generics,
        methods: Vec<Method>,
        crates: &Crates,
    ) -> Result<Self> {
        for (position, method) in methods.iter().enumerate() {
            let twin =
                methods[..position].iter().find(|earlier| earlier.variant() == method.variant());
            if let Some(twin) = twin.filter(|twin| twin.name != method.name) {
                let message = format!(
                    "this and `{}` would both be the message `{}`",
                    twin.name,
                    twin.variant()
                );
                return Err(Error::new_spanned(&method.name, message));
            }
        }
        Ok(Self {
            service: service.clone(),
            message: format_ident!("{service}Message"),
            handle: format_ident!("{service}Handle"),
            visibility,
            generics: generics.clone(),
            methods,
            root: crates.root.clone(),
            bundle: crates.bundle.clone(),
        })
    }

    /// The message type and the handle type.
    pub fn types(&self) -> (TokenStream, TokenStream) {
        let Self { message, handle, .. } = self;
        let (_, arguments, _) = self.generics.split_for_impl();
        (quote!(#message #arguments), quote!(#handle #arguments))
    }

    /// The service's generics, with a `Send` bound on each type in a message.
    ///
    /// A type that is not `Send` then gets one error, where it was written. Without these bounds it
    /// gets five, each of which walks through the inside of a mailbox.
    pub fn sendable(&self) -> Generics {
        // A bound cannot be under `cfg`, and a function pointer's `for<..>` would be misread.
        let types = (self.methods.iter().filter(|method| method.cfgs.is_empty()))
            .flat_map(|method| method.arguments().1.into_iter().chain([&method.answer]))
            .filter(|ty| !matches!(ty, Type::FnPtr(_)));
        let mut generics = self.generics.clone();
        for ty in types {
            let bound = parse_quote_spanned!(ty.span()=> #ty: ::core::marker::Send);
            generics.make_where_clause().predicates.push(bound);
        }
        generics
    }

    /// Gives each message to the method of `owner` that it stands for.
    pub fn dispatch(&self, owner: &TokenStream, direct: bool) -> Dispatch {
        let (enumeration, (message, cx)) = (&self.message, actor::local_names());
        let (this, actor) = (quote!(self), Ident::new("actor", Span::mixed_site()));
        let arms = |this: &TokenStream, has_context: bool, has_arm: fn(&&Method) -> bool| {
            let arms = self.methods.iter().filter(has_arm).map(|method| {
                let (variant, names, reply) =
                    (method.variant(), method.arguments().0, method.reply_field());
                let (call, cfgs) = (method.invoke(owner, this, &cx), &method.cfgs);
                let body = match (method.answers_later(), has_context) {
                    (true, _) => call,
                    (false, true) => self.answer_or_report(method, &call),
                    (false, false) => quote!(#reply.send(#call)),
                };
                quote!(#(#cfgs)* #enumeration::#variant { #(#names,)* #reply } => #body,)
            });
            arms.collect::<TokenStream>()
        };
        let or_give_back = |arms: TokenStream| {
            quote! {
                #[allow(clippy::all, unreachable_patterns)]
                let () = match #message {
                    #arms
                    #message => return ::core::option::Option::Some(#message),
                };
                #[allow(unreachable_code)]
                ::core::option::Option::None
            }
        };
        let all = arms(&this, true, |_| true);
        let marker =
            self.has_marker().then(|| quote!(#enumeration::__Marker(never, _) => match never {},));
        let any = quote! {
            #[allow(clippy::unit_arg)]
            match #message { #all #marker }
        };
        let plain = or_give_back(arms(&this, true, |method| !method.is_async));
        let direct = direct.then(|| {
            // A direct call has no context, and is never one-way.
            let body = or_give_back(arms(&quote!(#actor), false, |method| {
                !method.is_async && !method.takes_context()
            }));
            quote!(|#actor: &mut Self, #message| { #body })
        });
        Dispatch { any, plain, direct }
    }

    /// Answers with what `call` returns, and reports an `Err` that has no caller to go to.
    fn answer_or_report(&self, method: &Method, call: &TokenStream) -> TokenStream {
        let (root, reply, (_, cx)) = (&self.root, method.reply_field(), actor::local_names());
        let [answer, error] = ["answer", "error"].map(|name| Ident::new(name, Span::mixed_site()));
        let name = method.name.unraw().to_string();
        quote!({
            #[allow(unused_imports)]
            use #root::returned::{Opaque as _, Plain as _};
            #[allow(clippy::let_unit_value)]
            let #answer = #call;
            let #error = #root::returned::Returned(&#answer).error();
            if let ::core::option::Option::Some(#error) = #error.filter(|_| #reply.is_one_way()) {
                #cx.one_way_failed(#name, #error);
            }
            #reply.send(#answer)
        })
    }

    /// Whether the enum needs a variant that mentions type parameters which no method does.
    pub fn has_marker(&self) -> bool {
        self.generics.type_params().next().is_some()
    }

    pub fn items(&self) -> Result<TokenStream> {
        let (message, handle) = (self.message_enum(), self.handle_struct());
        let (any_message, remote) = (self.any_message(), self.remote()?);
        Ok(quote!(#message #handle #any_message #remote))
    }

    fn message_enum(&self) -> TokenStream {
        let Self { service, message, visibility, root, generics: declared, .. } = self;
        let (generics, arguments, bounds) = declared.split_for_impl();
        let variants = self.methods.iter().map(|method| {
            let Method { cfgs, answer, name, .. } = method;
            let (variant, (names, types), reply) = (method.variant(), method.arguments(), method.reply_field());
            let doc = format!("A call of `{name}`.");
            quote!(#(#cfgs)* #[doc = #doc] #variant { #(#names: #types,)* #reply: #root::Reply<#answer> },)
        });
        let parameters = declared.type_params().map(|parameter| &parameter.ident);
        let marker = self.has_marker().then(|| {
            let unused = quote!(::core::marker::PhantomData<fn() -> (#(#parameters,)*)>);
            quote!(#[doc(hidden)] __Marker(!, #unused),)
        });
        let constructors = self.methods.iter().map(|method| {
            let Method { cfgs, name, visibility, .. } = method;
            let (variant, (names, types), reply) =
                (method.variant(), method.arguments(), method.reply_field());
            let doc = format!("The one-way message for `{name}`, as `tell_all` takes it.");
            quote! {
                #(#cfgs)* #[doc = #doc] #[inline]
                #visibility fn #name(#(#names: #types),*) -> Self {
                    Self::#variant { #(#names,)* #reply: #root::Reply::none() }
                }
            }
        });
        let doc = format!("The messages of the service `{service}`.");
        let (_, handle) = self.types();
        quote! {
            #[doc = #doc]
            #[allow(missing_docs, private_interfaces, private_bounds, dead_code, clippy::large_enum_variant, clippy::enum_variant_names)]
            #visibility enum #message #generics #bounds { #(#variants)* #marker }

            #[allow(private_interfaces, private_bounds, dead_code, clippy::all)]
            impl #generics #message #arguments #bounds { #(#constructors)* }

            #[automatically_derived]
            impl #generics #root::Protocol for #message #arguments #bounds {
                type Handle = #handle;
            }
        }
    }

    fn handle_struct(&self) -> TokenStream {
        let Self { service, message, handle, visibility, root, .. } = self;
        let (generics, arguments, bounds) = self.generics.split_for_impl();
        let mut borrowing = self.generics.clone();
        borrowing.params.insert(0, parse_quote!('handle));
        let (teller_generics, teller_arguments, _) = borrowing.split_for_impl();
        let sendable = self.sendable().where_clause;
        let teller = format_ident!("{service}Teller");
        let raw = quote!(#root::Handle<#message #arguments>);
        let calls = self.methods.iter().map(|method| {
            let Method { cfgs, docs, name, visibility, answer, .. } = method;
            let (variant, (names, types), reply) = (method.variant(), method.arguments(), method.reply_field());
            quote! {
                #(#cfgs)* #(#docs)* #[inline]
                #visibility fn #name(&self, #(#names: #types),*) -> #root::Call<'_, #message #arguments, #answer> {
                    self.0.call(|#reply| #message::#variant { #(#names,)* #reply })
                }
            }
        });
        let tells = self.methods.iter().map(|method| {
            let Method { cfgs, name, visibility, .. } = method;
            let (names, types) = method.arguments();
            let doc = format!("Sends `{name}` without waiting for its answer.");
            quote! {
                #(#cfgs)* #[doc = #doc] #[inline]
                #visibility fn #name(self, #(#names: #types),*) -> #root::Tell<'handle, #message #arguments> {
                    self.0.tell(#message::#name(#(#names),*))
                }
            }
        });
        let handle_doc = format!("Calls the service `{service}` from any thread.");
        let teller_doc = format!("The methods of [`{handle}`] in their one-way form.");
        let allow = quote!(#[allow(missing_docs, private_interfaces, private_bounds, dead_code, clippy::all)]);
        quote! {
            #[doc = #handle_doc] #allow
            #visibility struct #handle #generics(#raw) #bounds;

            #[doc = #teller_doc] #allow #[must_use]
            #visibility struct #teller #teller_generics(&'handle #raw) #bounds;

            #allow impl #generics #handle #arguments #bounds { #(#calls)* }
            #allow impl #teller_generics #teller #teller_arguments #bounds { #(#tells)* }

            #[automatically_derived]
            impl #generics ::core::clone::Clone for #handle #arguments #bounds {
                fn clone(&self) -> Self {
                    Self(::core::clone::Clone::clone(&self.0))
                }
            }

            #[automatically_derived]
            impl #generics ::core::fmt::Debug for #handle #arguments #bounds {
                fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    ::core::fmt::Debug::fmt(&self.0, f)
                }
            }

            #[automatically_derived] #allow
            impl #generics #root::ActorHandle for #handle #arguments #sendable {
                type Message = #message #arguments;

                fn from_raw(raw: #raw) -> Self {
                    Self(raw)
                }

                fn raw(&self) -> &#raw {
                    &self.0
                }
            }

            #[automatically_derived] #allow
            impl #generics #root::ServiceHandle for #handle #arguments #sendable {
                type Teller<'handle> = #teller #teller_arguments;

                #[inline]
                fn tell(&self) -> Self::Teller<'_> {
                    #teller(&self.0)
                }
            }
        }
    }
}
