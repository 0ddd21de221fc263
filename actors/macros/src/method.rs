//! Reading one method's signature.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, Error, FnArg, GenericArgument, Ident, Lifetime, Pat, PathArguments, ReceiverKind,
    Result, ReturnType, Safety, Signature, Type, TypeParamBound, Visibility, parse_quote,
};

use crate::route::{Route, is_route};

pub struct Method {
    pub name: Ident,
    pub visibility: Visibility,
    pub docs: Vec<Attribute>,
    pub cfgs: Vec<Attribute>,
    pub routes: Vec<Route>,
    pub is_async: bool,
    pub parameters: Vec<Parameter>,
    /// What the caller gets.
    pub answer: Type,
}

pub enum Parameter {
    Argument(Ident, Box<Type>),
    Context,
    Reply,
}

impl Method {
    /// Reads a signature without judging whether its types can travel in a message.
    pub fn read(
        signature: &Signature,
        attributes: &[Attribute],
        visibility: Visibility,
    ) -> Result<Self> {
        check_form(signature)?;
        let mut answer = match &signature.output {
            ReturnType::Default => None,
            ReturnType::Type(_, output) => Some((**output).clone()),
        };
        let mut parameters = Vec::new();
        for (position, input) in signature.inputs.iter().enumerate() {
            let FnArg::Typed(input) = input else { continue };
            parameters.push(match &*input.ty {
                Type::Reference(to) if inner_type(&to.elem, "Context").is_some() => {
                    Parameter::Context
                }
                other => match inner_type(other, "Reply") {
                    Some(_) if answer.is_some() => {
                        let message =
                            "a method answers once: through one `Reply`, or by returning a value";
                        return Err(Error::new_spanned(other, message));
                    }
                    Some(later) => {
                        answer = Some(later.clone());
                        Parameter::Reply
                    }
                    None => {
                        Parameter::Argument(argument_name(&input.pat, position), input.ty.clone())
                    }
                },
            });
        }
        let named = |name| attributes.iter().filter(|a| a.path().is_ident(name)).cloned().collect();
        let routes = attributes.iter().filter(|attribute| is_route(attribute));
        Ok(Self {
            routes: routes
                .map(|route| route.parse_args_with(Route::parse))
                .collect::<Result<_>>()?,
            name: signature.ident.clone(),
            visibility,
            docs: named("doc"),
            cfgs: named("cfg"),
            is_async: signature.asyncness.is_some(),
            parameters,
            answer: answer.unwrap_or_else(|| parse_quote!(())),
        })
    }

    /// Checks that its types can travel in a message, and spells out `Self` in them.
    pub fn expose(mut self, owner: Option<&Type>) -> Result<Self> {
        let mut check = Travels { owner, error: None };
        for parameter in &mut self.parameters {
            if let Parameter::Argument(_, ty) = parameter {
                check.visit_type_mut(ty);
            }
        }
        check.visit_type_mut(&mut self.answer);
        check.error.map_or(Ok(self), Err)
    }

    /// `restock_all` becomes `RestockAll`.
    pub fn variant(&self) -> Ident {
        let name = self.name.unraw().to_string();
        let words = name.split('_').flat_map(|word| {
            let mut letters = word.chars();
            letters.next().into_iter().flat_map(char::to_uppercase).chain(letters)
        });
        let name: String = words.collect();
        let usable = name.starts_with(char::is_alphabetic) && name != "Self";
        format_ident!("{}{name}", if usable { "" } else { "Call" }, span = self.name.span())
    }

    pub fn arguments(&self) -> (Vec<&Ident>, Vec<&Type>) {
        let arguments = self.parameters.iter().filter_map(|parameter| match parameter {
            Parameter::Argument(name, ty) => Some((name, &**ty)),
            _ => None,
        });
        arguments.unzip()
    }

    /// The name of the message's field for its reply.
    pub fn reply_field(&self) -> Ident {
        let mut field = format_ident!("reply");
        while self.arguments().0.contains(&&field) {
            field = format_ident!("{field}_to_caller");
        }
        field
    }

    pub fn answers_later(&self) -> bool {
        self.parameters.iter().any(|parameter| matches!(parameter, Parameter::Reply))
    }

    pub fn takes_context(&self) -> bool {
        self.parameters.iter().any(|parameter| matches!(parameter, Parameter::Context))
    }

    /// Calls the method on `this`, with its arguments, reply and `cx` in scope.
    pub fn invoke(&self, owner: &TokenStream, this: &TokenStream, cx: &Ident) -> TokenStream {
        let values = self.parameters.iter().map(|parameter| match parameter {
            Parameter::Argument(name, _) => name.clone(),
            Parameter::Context => cx.clone(),
            Parameter::Reply => self.reply_field(),
        });
        let name = &self.name;
        let wait = self.is_async.then(|| quote_spanned!(name.span()=> .await));
        quote!(#owner::#name(#this, #(#values),*) #wait)
    }
}

fn check_form(signature: &Signature) -> Result<()> {
    match signature.inputs.first() {
        Some(FnArg::Receiver(receiver)) if matches!(receiver.kind, ReceiverKind::Reference(..)) => {
        }
        Some(FnArg::Receiver(receiver)) => {
            let message = "take `&self` or `&mut self`: the actor keeps its state between messages";
            return Err(Error::new_spanned(receiver, message));
        }
        _ => {
            return Err(Error::new_spanned(
                &signature.ident,
                "this method needs `&self` or `&mut self`",
            ));
        }
    }
    if let Some(parameter) = signature.generics.params.first() {
        let message = "an exposed method cannot be generic, since its arguments travel in one message type; \
                       use a concrete type, or make the whole service generic";
        return Err(Error::new_spanned(parameter, message));
    }
    if let Safety::Unsafe(keyword) = &signature.safety {
        return Err(Error::new_spanned(keyword, "an exposed method cannot be `unsafe`"));
    }
    Ok(())
}

/// The `T` of a type written as `name<T>`.
fn inner_type<'a>(ty: &'a Type, name: &str) -> Option<&'a Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == name)?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    match arguments.args.first()? {
        GenericArgument::Type(inner) => Some(inner),
        _ => None,
    }
}

fn argument_name(pattern: &Pat, position: usize) -> Ident {
    match pattern {
        Pat::Ident(binding) => binding.ident.clone(),
        _ => format_ident!("argument_{position}", span = pattern.span()),
    }
}

struct Travels<'a> {
    /// What `Self` stands for. A trait's messages serve every implementor, so there it is `None`.
    owner: Option<&'a Type>,
    error: Option<Error>,
}

const CANNOT_BORROW: &str = "a message cannot borrow, since it goes to another thread; \
                             use an owned type, such as `String` for `&str` or `Vec<T>` for `&[T]`";

impl VisitMut for Travels<'_> {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if lifetime.ident != "static" {
            self.error.get_or_insert_with(|| Error::new_spanned(lifetime, CANNOT_BORROW));
        }
    }

    fn visit_type_mut(&mut self, ty: &mut Type) {
        let problem = match &*ty {
            Type::Reference(to)
                if to.lifetime.as_ref().is_none_or(|life| life.ident != "static") =>
            {
                CANNOT_BORROW
            }
            Type::ImplTrait(_) => {
                "a message cannot hold `impl Trait`; use a concrete type or a `Box<dyn Trait + Send>`"
            }
            Type::Path(path)
                if path.path.segments.len() > 1 && path.path.segments[0].ident == "Self" =>
            {
                "a message cannot name a type through `Self`; use the type itself, or make the service generic"
            }
            Type::Path(path) if path.path.is_ident("Self") => match self.owner {
                Some(owner) => return *ty = owner.clone(),
                None => "a trait's messages serve every implementor, so they cannot mention `Self`",
            },
            // What these borrow is passed to them later, and is not in the message.
            Type::FnPtr(_) => return,
            Type::TraitObject(object) => {
                for bound in &object.bounds {
                    if let TypeParamBound::Lifetime(lifetime) = bound {
                        self.visit_lifetime_mut(&mut lifetime.clone());
                    }
                }
                return;
            }
            _ => return visit_mut::visit_type_mut(self, ty),
        };
        self.error.get_or_insert_with(|| Error::new_spanned(&*ty, problem));
    }
}
