//! The `#[service]` attribute, and the derives for a space's entries. Use them through the
//! `callboard` crate, whose first page has an example.

mod actor;
mod entry;
mod method;
mod protocol;
mod reflect;
mod route;
mod service;

use proc_macro::TokenStream;
use syn::{Item, Path, Token, parse_quote};

/// The crates that generated code names.
struct Crates {
    root: Path,
    /// Only a remote service needs this one.
    bundle: Option<Path>,
}

/// Turns methods into an actor's messages, and makes a handle that calls them.
///
/// On `impl Stock`, it exposes the `pub` methods, and generates `StockHandle`, the message enum
/// `StockMessage`, and `impl Actor for Stock`.
///
/// On `trait Greeter`, it exposes every method, and generates `GreeterHandle` and
/// `GreeterMessage`, so that clients need no server code. Each `impl Greeter for ...` then takes
/// the attribute too, with `GreeterMessage` in scope beside the trait.
///
/// An exposed method takes `&self` or `&mut self`, is plain or `async`, and has owned arguments.
/// Two kinds of parameter are filled in for it, and do not appear on the handle:
///
/// - `&mut Context<Self>`, for timers, background work, stopping and failing;
/// - `Reply<T>`, to answer later. The method then returns nothing, and the caller gets the `T`.
///
/// If a one-way message's method returns an `Err`, that is logged and counted as unhandled.
///
/// A method marked `#[hook]` is not exposed. It stands for the `Actor` hook of the same name, and
/// may leave out `async` and the context, and for `started` the `Result`.
///
/// `#[service(direct)]` on an impl block lets a caller run a plain method on its own thread while
/// the actor is idle. The actor must be `Send`, and those methods quick: a call cannot time out
/// while it runs one.
///
/// `#[service(remote)]` also lets the methods be called by name and over a network, so their
/// arguments and answers must implement serde's `Serialize` and `Deserialize`. Such a method may
/// declare REST routes, as in `#[route(PUT "/items/{sku}", body = item, status = 201)]`. For a
/// trait, both go on the trait.
///
/// `#[service(crate = path)]` names the Callboard crate if it is not `::callboard`, and
/// `remote = path` names the bundle's if it is not the module `bundle` in that one.
#[proc_macro_attribute]
pub fn service(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut root: Path = parse_quote!(::callboard);
    let mut remote: Option<Option<Path>> = None;
    let mut direct = false;
    let parser = syn::meta::parser(|option| {
        if option.path.is_ident("crate") {
            root = option.value()?.parse()?;
        } else if option.path.is_ident("direct") {
            direct = true;
        } else if option.path.is_ident("remote") {
            remote =
                Some(option.input.peek(Token![=]).then(|| option.value()?.parse()).transpose()?);
        } else {
            return Err(option.error(
                "unknown option; `#[service]` takes `direct`, `remote` and `crate = path`",
            ));
        }
        Ok(())
    });
    let options = syn::parse::Parser::parse(parser, options);
    let bundle = remote.map(|path| path.unwrap_or_else(|| parse_quote!(#root::bundle)));
    let crates = Crates { root, bundle };
    let mut item = syn::parse_macro_input!(item as Item);
    let generated = match &mut item {
        Item::Impl(block) => service::from_impl(block, &crates, direct),
        Item::Trait(definition) if direct => Err(syn::Error::new_spanned(
            &definition.ident,
            "`direct` goes on an implementation, which alone knows that its handlers are quick",
        )),
        Item::Trait(definition) => service::from_trait(definition, &crates),
        other => {
            Err(syn::Error::new_spanned(other, "`#[service]` goes on an impl block or a trait"))
        }
    };
    // The item is kept even after an error, so that the error is not buried under others.
    let generated = options.and(generated).unwrap_or_else(syn::Error::into_compile_error);
    quote::quote!(#item #generated).into()
}

/// Lets a struct be written to a space. It also needs serde's `Serialize` and `Deserialize`.
///
/// | On a field, in `#[entry(...)]` | Makes it |
/// |---|---|
/// | `id` | The entry's id. Exactly one field needs this. |
/// | `route` | What decides its partition. The default is the id. |
/// | `group` | Its FIFO group. `None` is no group. |
/// | `index` | A field that templates can match and order by. So are the other three. |
///
/// Entries are stored under the struct's name. `#[entry(name = "...")]` on the struct keeps that the
/// same if it is renamed, and `#[entry(crate = path)]` names the space's crate if it is not
/// `::callboard::space`.
#[proc_macro_derive(Entry, attributes(entry))]
pub fn derive_entry(item: TokenStream) -> TokenStream {
    entry::entry(&syn::parse_macro_input!(item))
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Lets an enum with no data be an indexed field of an entry. It compares as its variant's name.
#[proc_macro_derive(Field, attributes(entry))]
pub fn derive_field(item: TokenStream) -> TokenStream {
    entry::field(&syn::parse_macro_input!(item))
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
