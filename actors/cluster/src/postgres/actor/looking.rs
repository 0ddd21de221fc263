//! Surveying the space, and waking those who wait for what has changed.

use callboard_runtime::{Context, Health};
use callboard_space::SpaceError;

use super::Engine;
use crate::postgres::survey::Survey;

impl Engine {
    /// Answers the watchers who need no look, and begins the next one or sets the timer for it.
    pub(super) fn look_when_due(&mut self, cx: &mut Context<Self>) {
        let now = cx.clock().now();
        let mut next = self.watchers.wake(now);
        if let Some(rested) = self.pace.rested() {
            let survey_at = self.pace.next_survey(self.watchers.count() > 0).max(rested);
            let look_at = if self.watchers.need_probing() { rested } else { survey_at };
            if look_at > now {
                next = next.into_iter().chain([look_at]).min();
            } else if survey_at <= now {
                self.pace.begin(now);
                self.survey(cx);
            } else {
                self.pace.begin(now);
                self.probe(cx);
            }
        }
        self.timer.set(next, cx, |this| &mut this.timer, async |this, cx| this.look_when_due(cx));
    }

    fn survey(&mut self, cx: &mut Context<Self>) {
        let (space, node) = (self.space.clone(), self.node.clone());
        let announces = std::mem::take(&mut self.pace.has_news);
        self.pace.has_hint = false;
        cx.when(
            async move { space.survey(&node, announces).await },
            async move |this, survey, cx| match survey {
                Ok(survey) => {
                    this.note(survey, cx);
                    this.probe(cx);
                }
                Err(error) => {
                    this.pace.has_news |= announces;
                    this.end_look(Err(error), cx);
                }
            },
        );
    }

    fn note(&mut self, Survey { figures, due_in, expired }: Survey, cx: &Context<Self>) {
        let (now, has_changed) = (cx.clock().now(), self.watchers.note(&figures));
        self.pace.surveyed(now, has_changed, due_in);
        self.space.chores.note(&figures);
        self.watchers.wake(now);
        (self.figures, self.expired) = (figures, self.expired + expired);
    }

    fn probe(&mut self, cx: &mut Context<Self>) {
        let (space, queries) = (self.space.clone(), self.watchers.begin_probe());
        if queries.is_empty() {
            return self.end_look(Ok(()), cx);
        }
        cx.when(async move { space.probe(&queries).await }, async |this, found, cx| {
            // After a failure they all look for themselves, and hear of it.
            this.watchers.end_probe(|place| found.as_ref().map_or(true, |found| found[place]));
            this.end_look(found.map(drop), cx);
        });
    }

    fn end_look(&mut self, outcome: Result<(), SpaceError>, cx: &mut Context<Self>) {
        self.pace.end(cx.clock().now(), outcome.is_err());
        cx.set_health(match outcome {
            Ok(()) => {
                self.space.chores.trouble.borrow().clone().map_or(Health::Good, Health::Degraded)
            }
            Err(error) => Health::Failing(error.to_string()),
        });
        self.look_when_due(cx);
    }
}
