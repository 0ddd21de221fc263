//! The derives for a space's entries and their fields.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Field, Fields, LitStr, Path, Result, parse_quote};

/// The name that it is given to be stored under, and the space's crate.
fn options(input: &DeriveInput) -> Result<(Option<String>, Path)> {
    let (mut name, mut root) = (None, parse_quote!(::callboard::space));
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("entry")) {
        attribute.parse_nested_meta(|option| {
            if option.path.is_ident("name") {
                name = Some(option.value()?.parse::<LitStr>()?.value());
            } else if option.path.is_ident("crate") {
                root = option.value()?.parse()?;
            } else {
                return Err(option
                    .error("unknown option; a type takes `name = \"...\"` and `crate = path`"));
            }
            Ok(())
        })?;
    }
    if !input.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &input.generics,
            "a stored type cannot be generic, as it is stored under one name",
        ));
    }
    Ok((name, root))
}

pub fn entry(input: &DeriveInput) -> Result<TokenStream> {
    let (name, root) = options(input)?;
    let is_named_by_default = name.is_none();
    let name = name.unwrap_or_else(|| input.ident.unraw().to_string());
    let Data::Struct(syn::DataStruct { fields: Fields::Named(fields), .. }) = &input.data else {
        return Err(Error::new_spanned(&input.ident, "an entry is a struct with named fields"));
    };
    const ROLES: [&str; 3] = ["id", "route", "group"];
    let (mut roles, mut indexed) = ([None::<&Field>; 3], Vec::new());
    for field in &fields.named {
        let attributes: Vec<_> =
            field.attrs.iter().filter(|attribute| attribute.path().is_ident("entry")).collect();
        for attribute in &attributes {
            attribute.parse_nested_meta(|option| {
                match ROLES.iter().position(|role| option.path.is_ident(role)) {
                    Some(role) if roles[role].replace(field).is_some() => {
                        Err(option.error(format!("only one field can be the {}", ROLES[role])))
                    }
                    None if !option.path.is_ident("index") => Err(option
                        .error("unknown option; a field takes `id`, `route`, `group` and `index`")),
                    _ => Ok(()),
                }
            })?;
        }
        indexed.extend((!attributes.is_empty()).then_some(field));
    }
    let [Some(id), route, group] = roles else {
        return Err(Error::new_spanned(
            &input.ident,
            "an entry needs one field marked `#[entry(id)]`",
        ));
    };

    // With the field's span, a type that cannot be indexed is blamed where it is written.
    let value = |field: &Field| {
        let name = &field.ident;
        quote_spanned!(field.ty.span()=> #root::Field::value(&self.#name))
    };
    let columns = indexed.iter().map(|field| {
        let (name, ty) = (field.ident.as_ref().map(|name| name.unraw().to_string()), &field.ty);
        quote_spanned!(ty.span()=> #root::Column::new(#name, <#ty as #root::Field>::KIND))
    });
    let id_type = &id.ty;
    let (ident, id, values) = (&input.ident, value(id), indexed.iter().copied().map(value));
    let [route, group] =
        [route, group].map(|field| field.map_or(quote!(#root::Value::Missing), value));
    Ok(quote! {
        impl #root::Entry for #ident {
            const NAME: &'static str = #name;
            const IS_NAMED_BY_DEFAULT: bool = #is_named_by_default;
            const ID: #root::Kind = <#id_type as #root::Field>::KIND;
            const COLUMNS: &'static [#root::Column] = &[#(#columns),*];

            fn keys(&self) -> #root::Keys {
                #root::Keys { id: #id, route: #route, group: #group }
            }

            fn values(&self) -> ::std::vec::Vec<#root::Value> {
                ::std::vec![#(#values),*]
            }
        }
    })
}

pub fn field(input: &DeriveInput) -> Result<TokenStream> {
    let (_, root) = options(input)?;
    let variants = match &input.data {
        Data::Enum(data) if data.variants.iter().all(|variant| variant.fields.is_empty()) => {
            &data.variants
        }
        _ => {
            return Err(Error::new_spanned(
                &input.ident,
                "`Field` can be derived for an enum whose variants have no data",
            ));
        }
    };
    let arms = variants.iter().map(|variant| {
        let (ident, name) = (&variant.ident, variant.ident.unraw().to_string());
        quote!(Self::#ident { .. } => #name)
    });
    let ident = &input.ident;
    Ok(quote! {
        impl #root::Field for #ident {
            const KIND: #root::Kind = #root::Kind::Text;

            fn value(&self) -> #root::Value {
                #root::Value::Text(::std::convert::From::from(match *self { #(#arms,)* }))
            }
        }
    })
}
