//! What `#[service]` generates, and what it refuses.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;
use std::rc::Rc;

use super::support::*;

/// Runs `test` against the one actor that `factory` builds.
fn with<A: Actor>(factory: impl FnMut() -> A + Send + 'static, test: impl AsyncFnOnce(A::Handle)) {
    run(async |_| {
        let mut app = Supervisor::new("app");
        let handle = app.child("it", factory);
        let system = app.start().await.unwrap();
        test(handle).await;
        system.shutdown().await.unwrap();
    });
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Account(u32);

#[service]
impl Account {
    pub fn opening(balance: u32) -> Self {
        Self(balance)
    }

    pub fn withdraw(&mut self, mut amount: u32) -> Result<u32, &'static str> {
        amount += self.fee();
        self.0 = self.0.checked_sub(amount).ok_or("too little")?;
        Ok(self.0)
    }

    pub(crate) async fn merge(&mut self, Self(other): Self, (a, b): (u32, u32), _: bool) -> Self {
        self.0 += other + a + b;
        self.clone()
    }

    pub fn apply(&self, rule: Box<dyn Fn(&u32) -> u32 + Send>, then: fn(&u32) -> u32) -> u32 {
        then(&rule(&self.0))
    }

    #[cfg(false)]
    pub fn absent(&self, _: NoSuchType) {}

    fn fee(&self) -> u32 {
        1
    }
}

#[test]
fn public_methods_become_calls_and_a_returned_error_is_only_a_reply() {
    let test = async |account: AccountHandle| {
        assert_eq!(account.withdraw(2).await, Ok(Ok(7)));
        assert_eq!(account.withdraw(20).await, Ok(Err("too little")));
        account.tell().withdraw(1).await.unwrap();
        assert_eq!(account.merge(Account(1), (2, 3), true).await, Ok(Account(11)));
        assert_eq!(account.apply(Box::new(|n| n + 1), |n| n * 2).await, Ok(24));
    };
    with(|| Account::opening(10), test);
}

mod protocol {
    use callboard::prelude::*;

    #[service]
    pub trait Greeter {
        async fn greet(&mut self, name: String) -> String;

        fn later(&mut self, reply: Reply<u32>, cx: &mut Context<Self>) {
            cx.after(std::time::Duration::from_secs(1), async |_, _| reply.send(1));
        }
    }

    #[service]
    pub trait Sink<T: Send> {
        fn put(&mut self, item: T) -> usize;
    }
}

struct English;
struct French(&'static str);

#[service]
impl protocol::Greeter for English {
    async fn greet(&mut self, name: String) -> String {
        format!("hello {name}")
    }
}

#[service]
impl protocol::Greeter for French {
    async fn greet(&mut self, name: String) -> String {
        format!("{} {name}", self.0)
    }

    #[hook]
    fn started(&mut self) {
        self.0 = "salut";
    }
}

#[test]
fn implementations_of_a_trait_share_one_handle_type() {
    run(async |_| {
        let mut app = Supervisor::new("app");
        let greeters: [protocol::GreeterHandle; 2] =
            [app.child("en", || English), app.child("fr", || French(""))];
        let _system = app.start().await.unwrap();
        assert_eq!(greeters[0].greet("Ann".into()).await.unwrap(), "hello Ann");
        assert_eq!(greeters[1].greet("Ann".into()).await.unwrap(), "salut Ann");
        assert_eq!(greeters[1].later().await, Ok(1));
    });
}

struct Pile<T>(Vec<T>);

#[service]
impl<T: Send> protocol::Sink<T> for Pile<T> {
    fn put(&mut self, item: T) -> usize {
        self.0.push(item);
        self.0.len()
    }
}

/// `L` is in no message, so it need not be `Send`.
struct Cache<K, V, L, const MOST: usize>(HashMap<K, V>, L);

#[service]
impl<K: Eq + Hash + Send, V, L: Fn(&K) -> V, const MOST: usize> Cache<K, V, L, MOST>
where
    V: Clone + Send,
{
    pub fn get(&mut self, key: K) -> Option<V> {
        (self.0.len() < MOST).then(|| self.0.entry(key).or_insert_with_key(&self.1).clone())
    }
}

#[test]
fn services_and_traits_may_be_generic() {
    with(|| Pile(vec!['a']), async |pile| assert_eq!(pile.put('b').await, Ok(2)));
    let build = || {
        let factor = Rc::new(2);
        Cache::<_, _, _, 1>(HashMap::new(), move |key: &u32| key * *factor)
    };
    with(build, async |cache| {
        assert_eq!((cache.get(4).await, cache.get(5).await), (Ok(Some(8)), Ok(None)));
    });
}

struct Clash;

#[service]
impl Clash {
    pub fn tell(&self, message: u32, cx: u32, reply: u32) -> [u32; 3] {
        [message, cx, reply]
    }

    pub fn path(&self) -> u32 {
        1
    }

    pub fn close(&self) -> u32 {
        2
    }

    pub fn handle(&self) -> u32 {
        3
    }

    pub fn raw(&self) -> u32 {
        4
    }

    pub fn started(&self) -> u32 {
        5
    }

    pub fn r#type(&self, r#in: u32) -> u32 {
        r#in
    }

    pub fn self_(&self, reply: u32, reply_to_caller: u32) -> u32 {
        reply + reply_to_caller
    }
}

#[test]
fn a_services_names_never_clash_with_the_frameworks() {
    let test = async |it: ClashHandle| {
        assert_eq!(it.tell(1, 2, 3).await, Ok([1, 2, 3]));
        let calls = [
            it.path(),
            it.close(),
            it.handle(),
            it.raw(),
            it.started(),
            it.r#type(6),
            it.self_(3, 4),
        ];
        assert_eq!(callboard::call_all(calls).await, Vec::from_iter((1..=7).map(Ok)));
        ServiceHandle::tell(&it).close().await.unwrap();
        assert_eq!(&*ActorHandle::path(&it), "app/it");
        assert!(!it.is_closed());
    };
    with(|| Clash, test);
}

mod renamed {
    #![no_implicit_prelude]

    use ::callboard as actors;

    pub struct Local(pub ::std::rc::Rc<::std::cell::RefCell<u32>>);

    #[actors::service(crate = actors)]
    impl Local {
        pub async fn bump(&self) -> u32 {
            let held = ::std::clone::Clone::clone(&self.0);
            ::tokio::task::yield_now().await;
            held.replace_with(|n| *n + 1)
        }
    }
}

#[test]
fn state_and_futures_need_not_be_send_and_the_crate_can_be_renamed() {
    with(
        || renamed::Local(Rc::new(RefCell::new(4))),
        async |local| assert_eq!((local.bump().await, local.bump().await), (Ok(4), Ok(5))),
    );
}

struct Picky;

/// An error with no `Debug`.
struct Mute;

#[service]
impl Picky {
    pub fn even(&self, n: u32) -> std::io::Result<u32> {
        if n.is_multiple_of(2) { Ok(n) } else { Err(std::io::Error::other("it is odd")) }
    }

    pub async fn never(&self) -> Result<(), Mute> {
        Err(Mute)
    }

    pub fn nothing(&self) -> Option<u32> {
        None
    }
}

#[test]
fn an_error_that_no_caller_waits_for_is_counted_and_reported() {
    run(async |_| {
        let (heard, causes) = std::sync::mpsc::channel();
        let options = callboard::SystemOptions::default()
            .on_unhandled(move |unhandled| heard.send(unhandled.cause).unwrap());
        let mut app = Supervisor::new("app");
        let picky = app.child("picky", || Picky);
        let system = app.start_with(options).await.unwrap();

        picky.tell().even(1).await.unwrap();
        picky.tell().even(2).await.unwrap();
        picky.tell().never().await.unwrap();
        picky.tell().nothing().await.unwrap();
        assert!(picky.even(3).await.unwrap().is_err());

        let after = snapshot(&system, "app/picky");
        assert_eq!((after.unhandled, after.restarts), (2, 0));
        assert_eq!(Vec::from_iter(causes.try_iter()), [callboard::UnhandledCause::Failed; 2]);
        system.shutdown().await.unwrap();
    });
}
