//! Which service is at which address.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::{Handle, guarded};
use foldhash::HashMap;

use crate::router::Common;
use crate::wire::{Arguments, Begun, Method, Receiver, Remote, Terms};
use crate::{Problem, ProblemKind};

/// A bundle's services at one moment. It never changes; the bundle publishes a new one.
#[derive(Clone)]
pub struct Directory {
    pub(crate) root: Arc<str>,
    /// By name and by each alias.
    entries: HashMap<Arc<str>, Arc<Entry>>,
}

/// One service in a [`Directory`].
pub struct Entry {
    pub(crate) common: Arc<Common>,
    pub(crate) aliases: Vec<Arc<str>>,
    /// A `Handle` of the service's message.
    pub(crate) handle: Box<dyn Any + Send + Sync>,
    pub(crate) exposure: Option<Exposure>,
    pub(crate) lifetime: Option<Duration>,
    /// Its name among the bundle's children, unless it runs elsewhere.
    pub(crate) child: Option<String>,
}

pub(crate) struct Exposure {
    methods: Vec<Method>,
    receive: fn(&dyn Any, &Arguments<'_>, Terms) -> Result<Begun, Problem>,
}

impl Exposure {
    pub fn of<M: Remote>() -> Self {
        Self {
            methods: M::methods(),
            receive: |handle, arguments, terms| {
                let handle = handle.downcast_ref::<Handle<M>>().expect("an entry has one protocol");
                M::receive(arguments, Receiver { handle, terms })
            },
        }
    }
}

impl Directory {
    pub(crate) fn new(root: Arc<str>) -> Self {
        Self { root, entries: HashMap::default() }
    }

    /// What every address begins with, such as `/services`. It is empty for the root `/`.
    pub fn root(&self) -> &str {
        &self.root
    }

    /// Every service, in order of name.
    pub fn entries(&self) -> Vec<&Arc<Entry>> {
        let named = self.entries.iter().filter(|(name, entry)| **name == entry.common.name);
        let mut entries: Vec<_> = named.map(|(_, entry)| entry).collect();
        entries.sort_unstable_by_key(|entry| entry.name());
        entries
    }

    /// The service at `address`: a name or an alias, alone or under the root.
    #[inline]
    pub fn get(&self, address: &str) -> Option<&Arc<Entry>> {
        let under_root = || address.strip_prefix(&*self.root)?.strip_prefix('/');
        self.entries.get(address).or_else(|| self.entries.get(under_root()?))
    }

    /// The exposed service at `address`. One that is not exposed looks like one that is not there.
    #[inline]
    pub fn exposed(&self, address: &str) -> Result<&Arc<Entry>, Problem> {
        self.get(address).filter(|entry| entry.is_exposed()).ok_or_else(|| {
            Problem::new(ProblemKind::NotFound, format!("there is no service {address:?}"))
        })
    }

    pub(crate) fn insert(&mut self, entry: &Arc<Entry>) -> Result<(), String> {
        for name in entry.names() {
            check_name(name)?;
            if self.entries.insert(name.clone(), entry.clone()).is_some() {
                return Err(format!("the address {}/{name} is taken", self.root));
            }
        }
        Ok(())
    }

    pub(crate) fn remove(&mut self, entry: &Entry) {
        entry.names().for_each(|name| drop(self.entries.remove(name)));
    }
}

impl Entry {
    /// The service's name.
    pub fn name(&self) -> &str {
        &self.common.name
    }

    /// Its name, and then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        [&self.common.name].into_iter().chain(&self.aliases)
    }

    /// Whether it can be called by name.
    pub fn is_exposed(&self) -> bool {
        self.exposure.is_some()
    }

    /// The methods that can be called by name.
    pub fn methods(&self) -> &[Method] {
        self.exposure.as_ref().map_or(&[], |exposure| &exposure.methods)
    }

    /// The method that takes calls of `name`.
    #[inline]
    pub fn method(&self, name: &str) -> Result<&Method, Problem> {
        let takes = |method: &&Method| method.name == name || method.name == Method::ANY;
        self.methods().iter().find(takes).ok_or_else(|| {
            let message = format!("the service {:?} has no method {name:?}", self.name());
            Problem::new(ProblemKind::NotFound, message)
        })
    }

    /// Decodes `arguments` and sends the call.
    #[inline]
    pub fn begin(&self, arguments: &Arguments<'_>, terms: Terms) -> Result<Begun, Problem> {
        let exposure = self.exposure.as_ref().ok_or_else(|| arguments.no_such_method())?;
        guarded(|| (exposure.receive)(&*self.handle, arguments, terms))
            .map_err(|panic| Problem::of_panic(&panic))?
    }
}

/// Refuses what cannot be a service's name. Names go into paths and method names as they are, so they
/// hold nothing that needs escaping.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if (1..=128).contains(&name.len()) && name.chars().all(is_plain) {
        return Ok(());
    }
    let shown: String = name.chars().take(200).collect();
    Err(format!("a name must be 1 to 128 letters, digits, '-' or '_', got {shown:?}"))
}
