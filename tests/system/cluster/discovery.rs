//! Calling services on other nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use callboard::cluster::Roster;
use futures_util::future::join_all;

use super::*;

on_both_engines!(
    calls_take_turns_among_the_nodes_and_none_fails_while_one_leaves,
    a_key_leads_to_its_owner,
    a_singleton_service_is_reached_from_any_node_and_moves,
);

struct Clerk(&'static str);

#[service(remote)]
impl Clerk {
    pub fn name(&self, key: String) -> (String, String) {
        (self.0.into(), key)
    }
}

struct Office {
    any: ClerkHandle,
    by_key: ClerkHandle,
    chief: ClerkHandle,
    bundle: BundleHandle,
    node: NodeHandle,
    system: System,
}

async fn office(url: &str, name: &'static str) -> Office {
    let mut app = Supervisor::new(name);
    let space = app.child("space", Engine::at(url));
    let (mut node, mut bundle) = (Node::new(&space, name), Bundle::new());
    bundle.expose("clerk", move || Clerk(name));
    let (bundle, any) = (node.serve(bundle), node.service("clerk"));
    let by_key = node.service_by_key("clerk", |ClerkMessage::Name { key, .. }| key.clone());
    let chief = node.singleton_service("chief", move |_| move || Clerk(name));
    let node = app.child("node", node);
    Office { any, by_key, chief, bundle, node, system: app.start().await.unwrap() }
}

async fn three(hub: &Hub) -> [Office; 3] {
    let url = hub.url();
    let first = office(&url, "a").await;
    first.chief.name(String::new()).await.unwrap();
    [first, office(&url, "b").await, office(&url, "c").await]
}

impl Office {
    async fn with_even_shares(&self, nodes: usize) -> Arc<Roster> {
        let is_even = |roster: &Roster| {
            let shares = roster.members.iter().map(|member| member.partitions.len());
            shares.clone().sum::<usize>() == 16
                && shares.filter(|share| *share >= 16 / nodes).count() == nodes
        };
        self.node.roster_where(is_even).await.unwrap()
    }

    /// Waits until calls are answered by these nodes and no others.
    async fn until_answered_by(&self, names: &[&str]) {
        until(async || {
            let answers =
                join_all((0..12).map(|_| self.any.name(String::new()).into_future())).await;
            let by = BTreeSet::from_iter(answers.iter().flatten().map(|(by, _)| by));
            (by.into_iter().eq(names) && answers.iter().all(Result::is_ok)).then_some(())
        })
        .await;
    }
}

async fn calls_take_turns_among_the_nodes_and_none_fails_while_one_leaves(hub: Hub) {
    let [a, b, c] = three(&hub).await;
    a.until_answered_by(&["a", "b", "c"]).await;
    let calls = async {
        for n in 0.. {
            assert_eq!(a.any.name(n.to_string()).await.unwrap().1, n.to_string());
            a.by_key.name(n.to_string()).await.unwrap();
        }
    };
    let leaves = async {
        b.system.shutdown().await.unwrap();
        a.with_even_shares(2).await;
    };
    tokio::select! {
        () = calls => {}
        () = leaves => {}
    }
    a.until_answered_by(&["a", "c"]).await;
    a.bundle.remove("clerk").await.unwrap();
    a.until_answered_by(&["c"]).await;
    drop(c);
}

async fn a_key_leads_to_its_owner(hub: Hub) {
    let offices = three(&hub).await;
    let roster = offices[0].with_even_shares(3).await;
    for office in &offices {
        office.with_even_shares(3).await;
        for key in (0..40).map(|n| format!("customer {n}")) {
            let owner = roster.owner_of(&key).unwrap().name();
            assert_eq!(office.by_key.name(key).await.unwrap().0, owner);
        }
    }
}

async fn a_singleton_service_is_reached_from_any_node_and_moves(hub: Hub) {
    let [a, b, c] = three(&hub).await;
    let chief = async |office: &Office| office.chief.name(String::new()).await.unwrap().0;
    assert_eq!([chief(&a).await, chief(&b).await, chief(&c).await], ["a"; 3]);
    a.system.shutdown().await.unwrap();
    let next = chief(&b).await;
    assert!(next != "a" && next == chief(&c).await, "{next}");
}

#[tokio::test]
#[ignore = "needs curl"]
async fn a_caller_without_the_node_s_token_is_refused() {
    let office = office("memory:", "a").await;
    let roster = office.with_even_shares(1).await;
    let url = roster.members[0].url().unwrap() + "/services/clerk/name";
    assert!(url.starts_with("https://127.0.0.1:"), "{url}");
    for token in ["", "Authorization: Bearer 0123456789abcdef"] {
        let mut curl = tokio::process::Command::new("curl");
        curl.args([
            "-sSk",
            "--http1.1",
            "--noproxy",
            "*",
            "-w",
            " %{http_code}",
            "-H",
            token,
            "--json",
            "[\"\"]",
            &url,
        ]);
        let answer = curl.output().await.unwrap();
        assert!(answer.stdout.ends_with(b" 401"), "{answer:?}");
    }
}

#[tokio::test]
async fn a_call_that_no_node_can_take_fails_as_never_run() {
    let mut app = Supervisor::new("app");
    let space = app.child("space", Engine::at("memory:"));
    let mut node = Node::new(&space, "a").lease(ms(200));
    let clerk: ClerkHandle = node.service("clerk");
    app.child("node", node);
    let _system = app.start().await.unwrap();
    let error = clerk.name(String::new()).await.unwrap_err();
    assert!(error.never_ran() && error.to_string().contains("no node offers it"), "{error}");
}

#[tokio::test]
async fn a_one_way_message_that_its_own_node_vetoes_is_counted() {
    let mut app = Supervisor::new("app");
    let space = app.child("space", Space::in_memory());
    let veto = callboard::bundle::intercept::before_send(|_| Err(Fault::new(403, "no")));
    let (mut node, mut bundle) = (Node::new(&space, "a"), Bundle::new().intercept(veto));
    bundle.expose("clerk", || Clerk("a"));
    node.serve(bundle);
    let clerk: ClerkHandle = node.service("clerk");
    app.child("node", node);
    let system = app.start().await.unwrap();

    clerk.tell().name(String::new()).await.unwrap();
    let error = clerk.name(String::new()).await.unwrap_err();
    assert_eq!(error.kind, callboard::CallErrorKind::Refused(callboard::Refusal::Vetoed));
    assert_eq!(system.inspect().snapshot_of("app/node/remote/clerk").unwrap().unhandled, 1);
}
