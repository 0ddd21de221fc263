//! The actor that tells the cluster what this node offers. It starts last and stops first, so the node
//! gets calls and partitions only while all of it runs.

use callboard_bundle::ServiceStatus;
use callboard_endpoint::EndpointHandle;
use callboard_runtime::{Actor, BoxError, Context, Handle, Health};
use futures_util::stream;

use super::door::Door;
use super::membership::notice;
use super::record::Record;
use super::{Phase, Roster, Wiring};

pub(super) struct Herald {
    wiring: Wiring,
    door: Option<Door>,
}

impl Herald {
    pub fn new(wiring: Wiring, door: Option<(EndpointHandle, Door)>) -> Self {
        let door = door.and_then(|(endpoint, mut door)| {
            door.port = endpoint.address()?.port();
            Some(door)
        });
        Self { wiring, door }
    }

    async fn announce(&self) {
        let Ok(services) = self.wiring.bundle.status().await else { return };
        let is_offered = |service: &&ServiceStatus| {
            service.exposed && !matches!(service.health, Health::Failing(_))
        };
        let services =
            services.iter().filter(is_offered).map(|service| service.name.to_string()).collect();
        self.wiring.node.wishes.send_if_modified(|wishes| {
            let (phase, door) = (Phase::Ready, self.door.clone());
            let record = Record { phase, door, services, ..wishes.record.clone() };
            std::mem::replace(&mut wishes.record, record) != wishes.record
        });
    }
}

impl Actor for Herald {
    type Message = !;
    type Handle = Handle<!>;

    async fn handle(&mut self, never: !, _: &mut Context<Self>) {
        match never {}
    }

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        let changes = stream::unfold(self.wiring.bundle.watch(), async |mut directory| {
            directory.changed().await.ok().map(|()| ((), directory))
        });
        cx.stream(changes, async |this, _, _| this.announce().await);
        cx.every(self.wiring.lease / 5, async |this, _| this.announce().await);
        self.announce().await;
        Ok(())
    }

    /// Waits until the others have stopped calling.
    async fn stopping(&mut self, cx: &mut Context<Self>) {
        let Wiring { node, lease, .. } = &self.wiring;
        node.wishes.send_modify(|wishes| wishes.record.phase = Phase::Leaving);
        let is_known = |roster: &Roster| roster.me().is_none_or(|me| me.phase() == Phase::Leaving);
        let known = tokio::time::timeout(notice(*lease) * 4, node.roster_where(is_known)).await;
        if self.door.is_some() && matches!(known, Ok(Some(roster)) if roster.members.len() > 1) {
            cx.clock().sleep(notice(*lease)).await;
        }
    }
}
