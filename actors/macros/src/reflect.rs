//! Generating what lets others handle a service's messages by name: `AnyMessage` for every service,
//! and `Remote` for those that ask.

use std::collections::HashSet;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Expr, ExprLit, Ident, Lit, Meta, Result, parse_quote};

use crate::method::Method;
use crate::protocol::Protocol;

fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

fn labels(names: &[&Ident]) -> Vec<String> {
    names.iter().map(|name| name.unraw().to_string()).collect()
}

impl Protocol {
    /// A match on `subject`, with the pattern's fields and the body that `arm` gives for a method.
    fn each_method(
        &self,
        subject: TokenStream,
        arm: impl Fn(&Method) -> (TokenStream, TokenStream),
    ) -> TokenStream {
        let arms = self.methods.iter().map(|method| {
            let (cfgs, variant, (fields, body)) = (&method.cfgs, method.variant(), arm(method));
            quote!(#(#cfgs)* Self::#variant { #fields } => #body,)
        });
        let marker = self.has_marker().then(|| quote!(Self::__Marker(never, _) => match never {},));
        quote!(match #subject { #(#arms)* #marker })
    }

    pub fn any_message(&self) -> TokenStream {
        let (root, (message, _), wanted) = (&self.root, self.types(), local("wanted"));
        let sendable = self.sendable();
        let (generics, _, bounds) = sendable.split_for_impl();
        let method = self.each_method(quote!(*self), |method| {
            let label = method.name.unraw().to_string();
            (quote!(..), quote!(#label))
        });
        let argument = self.each_method(quote!(*self), |method| {
            let names = method.arguments().0;
            let labels = labels(&names);
            let found = quote!(match #wanted {
                #(#labels => ::core::option::Option::Some(#names),)*
                _ => ::core::option::Option::None,
            });
            (quote!(#(ref mut #names,)* ..), found)
        });
        let reply = self.each_method(quote!(*self), |method| {
            let reply = method.reply_field();
            (quote!(ref mut #reply, ..), quote!(#reply))
        });
        quote! {
            #[automatically_derived]
            #[allow(unused_variables, private_bounds, clippy::all)]
            impl #generics #root::AnyMessage for #message #bounds {
                fn method(&self) -> &str { #method }
                fn argument(&mut self, #wanted: &str)
                    -> ::core::option::Option<&mut dyn ::core::any::Any> { #argument }
                fn reply(&mut self) -> &mut dyn #root::AnyReply { #reply }
            }
        }
    }

    fn check_routes(&self) -> Result<()> {
        // Methods under `cfg` may be alternatives to each other.
        let methods = self.methods.iter().filter(|method| method.cfgs.is_empty());
        let defaults = methods.clone().map(|method| format!("POST /{}", method.name.unraw()));
        let mut taken: HashSet<_> = defaults.collect();
        let twin =
            methods.flat_map(|method| &method.routes).find(|route| !taken.insert(route.pattern()));
        twin.map_or(Ok(()), |twin| {
            Err(twin.reject("another route takes the same requests as this one"))
        })
    }

    pub fn remote(&self) -> Result<TokenStream> {
        let Some(bundle) = &self.bundle else {
            let route = self.methods.iter().flat_map(|method| &method.routes).next();
            let message = "a route needs `#[service(remote)]`";
            return route.map_or(Ok(quote!()), |route| Err(route.reject(message)));
        };
        self.check_routes()?;
        let (wire, (message, _)) = (quote!(#bundle::wire), self.types());
        let (given, to) = (local("given"), local("to"));
        let mut generics = self.sendable();
        for parameter in generics.type_params_mut() {
            parameter.bounds.push(parse_quote!(#wire::Portable));
        }
        let (generics, _, bounds) = generics.split_for_impl();
        let described = self.methods.iter().map(|method| describe(method, &wire));
        let described = described.collect::<Result<Vec<_>>>()?;
        let receive = self.methods.iter().map(|method| {
            let (cfgs, variant, reply) = (&method.cfgs, method.variant(), method.reply_field());
            let (label, (names, types)) = (method.name.unraw().to_string(), method.arguments());
            let shape = shape(method, &wire);
            let taken = types
                .iter()
                .enumerate()
                .map(|(position, ty)| quote_spanned!(ty.span()=> #given.take::<#ty>(#position)?));
            quote!(#(#cfgs)* #label => {
                #(let #names = #taken;)*
                #to.call(#shape, |#reply| Self::#variant { #(#names,)* #reply })
            })
        });
        let forward = self.each_method(quote!(self), |method| {
            let (names, reply) = (method.arguments().0, method.reply_field());
            let (label, labels) = (method.name.unraw().to_string(), labels(&names));
            let shape = shape(method, &wire);
            let send = quote!(#to(#label, &[#((#labels, &#names)),*], #wire::Expecting::new(#shape, #reply)));
            (quote!(#(#names,)* #reply), send)
        });
        Ok(quote! {
            #[allow(unused_imports, unused_variables, private_bounds, clippy::all)]
            const _: () = {
                use #wire::probe::*;

                #[automatically_derived]
                impl #generics #wire::Remote for #message #bounds {
                    fn methods() -> ::std::vec::Vec<#wire::Method> {
                        ::std::vec![#(#described),*]
                    }

                    fn receive(#given: &#wire::Arguments<'_>, #to: #wire::Receiver<'_, Self>)
                        -> ::core::result::Result<#wire::Begun, #bundle::Problem>
                    {
                        match #given.method() {
                            #(#receive)*
                            _ => ::core::result::Result::Err(#given.no_such_method()),
                        }
                    }
                }

                #[automatically_derived]
                impl #generics #wire::Forward for #message #bounds {
                    fn forward(self, #to: impl ::core::ops::FnOnce(&str, &[(&str, &dyn #wire::Encode)], #wire::Expecting)) {
                        #forward
                    }
                }
            };
        })
    }
}

/// The borrows make the compiler choose the most specific probe that fits the answer's type.
fn shape(method: &Method, wire: &TokenStream) -> TokenStream {
    let answer = &method.answer;
    quote_spanned!(answer.span()=> (&&&#wire::probe::Of::<#answer>::TYPE).shape())
}

fn describe(method: &Method, wire: &TokenStream) -> Result<TokenStream> {
    let Method { cfgs, answer, .. } = method;
    let (label, (names, types)) = (method.name.unraw().to_string(), method.arguments());
    let (labels, shape, docs) = (labels(&names), shape(method, wire), docs(method));
    let routes = method.routes.iter().map(|route| route.describe(&names, wire));
    let routes = routes.collect::<Result<Vec<_>>>()?;
    Ok(quote! {
        #(#cfgs)*
        #wire::Method {
            name: #label,
            docs: #docs,
            arguments: ::std::vec![#(
                #wire::Argument::new::<#types>(#labels, (&&#wire::probe::Of::<#types>::TYPE).schema())
            ),*],
            answer: (&&&#wire::probe::Of::<#answer>::TYPE).answer_schema(),
            streams: #wire::streams::<#answer>(#shape),
            routes: &[#(#routes),*],
        }
    })
}

fn docs(method: &Method) -> String {
    let lines = method.docs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) => match &doc.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
            _ => None,
        },
        _ => None,
    });
    let lines: Vec<_> = lines.collect();
    let lines: Vec<_> = lines.iter().map(|line| line.strip_prefix(' ').unwrap_or(line)).collect();
    lines.join("\n")
}
