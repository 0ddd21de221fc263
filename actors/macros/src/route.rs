//! Reading `#[route(...)]` on a method.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{Attribute, Error, Ident, LitInt, LitStr, Result, Token, parenthesized};

const VERBS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];

pub struct Route {
    verb: Ident,
    path: LitStr,
    /// The argument that is the whole body.
    body: Option<Ident>,
    query: Vec<Ident>,
    status: u16,
}

pub fn is_route(attribute: &Attribute) -> bool {
    attribute.path().is_ident("route")
}

impl Route {
    pub fn parse(input: ParseStream) -> Result<Self> {
        let usage = "a route is a verb and a path, such as `#[route(GET \"/items/{sku}\")]`";
        let verb: Ident = input.parse().map_err(|error| Error::new(error.span(), usage))?;
        if !VERBS.iter().any(|known| verb == known) {
            return Err(Error::new_spanned(verb, format!("the verbs are {}", VERBS.join(", "))));
        }
        let path = input.parse().map_err(|error| Error::new(error.span(), usage))?;
        let mut route = Self { verb, path, body: None, query: Vec::new(), status: 200 };
        while input.parse::<Option<Token![,]>>()?.is_some() && !input.is_empty() {
            let option: Ident = input.parse()?;
            if option == "query" {
                let names;
                parenthesized!(names in input);
                route.query.extend(Punctuated::<Ident, Token![,]>::parse_terminated(&names)?);
            } else if option == "body" {
                input.parse::<Token![=]>()?;
                route.body = Some(input.parse()?);
            } else if option == "status" {
                input.parse::<Token![=]>()?;
                let status: LitInt = input.parse()?;
                route.status = status.base10_parse()?;
                if !(200..300).contains(&route.status) {
                    return Err(Error::new_spanned(status, "a success is from 200 to 299"));
                }
            } else {
                let message = "the options are `query(a, b)`, `body = argument` and `status = 201`";
                return Err(Error::new_spanned(option, message));
            }
        }
        Ok(route)
    }

    /// The same for two routes that take the same requests.
    pub fn pattern(&self) -> String {
        let path = self.path.value();
        let parts = path.split('/').map(|part| if part.starts_with('{') { "{}" } else { part });
        format!("{} {}", self.verb, parts.collect::<Vec<_>>().join("/"))
    }

    pub fn reject(&self, message: &str) -> Error {
        Error::new_spanned(&self.verb, message)
    }

    /// The route as a `DeclaredRoute`, with a source for each of the method's `arguments`.
    pub fn describe(&self, arguments: &[&Ident], wire: &TokenStream) -> Result<TokenStream> {
        let Self { verb, path, body, query, status } = self;
        let takes_body = verb != "GET" && verb != "DELETE";
        if let Some(body) = body.as_ref().filter(|_| !takes_body) {
            return Err(Error::new_spanned(body, format!("a {verb} request has no body")));
        }
        let mut sources = vec![None; arguments.len()];
        let mut claim = |name: &str, source, place: &dyn quote::ToTokens| {
            let found = arguments.iter().position(|argument| argument.unraw() == name);
            let message = match found {
                Some(position) if sources[position].replace(source).is_none() => return Ok(()),
                Some(_) => format!("the argument `{name}` is named twice in this route"),
                None => format!("this method has no argument `{name}`"),
            };
            Err(Error::new_spanned(place, message))
        };
        for name in self.path_arguments()? {
            claim(&name, quote!(Path), path)?;
        }
        for name in query {
            claim(&name.unraw().to_string(), quote!(Query), name)?;
        }
        if let Some(name) = body {
            claim(&name.unraw().to_string(), quote!(Body), name)?;
        }
        let usual = if takes_body && body.is_none() { quote!(BodyField) } else { quote!(Query) };
        let sources = sources.into_iter().map(|source| source.unwrap_or_else(|| usual.clone()));
        let verb = verb.to_string();
        Ok(quote! {
            #wire::DeclaredRoute {
                verb: #verb, path: #path, status: #status, sources: &[#(#wire::Source::#sources),*],
            }
        })
    }

    fn path_arguments(&self) -> Result<Vec<String>> {
        let bad = |rule| Error::new_spanned(&self.path, rule);
        let path = self.path.value();
        let segments = path.strip_prefix('/').ok_or_else(|| bad("a path starts with `/`"))?;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~".contains(c);
        let mut names = Vec::new();
        for segment in segments.split('/').filter(|_| !segments.is_empty()) {
            match segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
                Some(name) => names.push(name.to_owned()),
                None if !segment.is_empty() && segment.chars().all(is_plain) => {}
                None => {
                    return Err(bad(
                        "each part of a path is `{argument}`, or letters, digits and `-._~`",
                    ));
                }
            }
        }
        Ok(names)
    }
}
