//! `init`, `load` and `cut`.

use chrono::NaiveDate;
use futures_util::FutureExt;
use futures_util::future::join_all;

use super::link::{Link, Mode};
use super::report::{CutReport, LoadReport, LoadedTable, Notice, TableState};
use super::state::Phase;
use super::{InitOptions, Pipeline, Scope};
use crate::model::{Error, ErrorKind, Result};

impl Pipeline {
    pub async fn init(&self, scope: &Scope, options: &InitOptions) -> Result<LoadReport> {
        self.check_scope(scope).await?;
        let mode = Mode { scope: scope.clone(), init: Some(options.clone()), today: options.today, ..Mode::default() };
        let mut links: Vec<Link> = self
            .targets(scope)?
            .into_iter()
            .map(|target| Link::new(self, target, mode.clone()))
            .collect::<Result<_>>()?;

        // Bad input changes nothing, in any target.
        let checked = self.check_links(&mut links).await?;
        let mut report = LoadReport { errors: checked.errors, warnings: checked.warnings, ..LoadReport::default() };
        if report.errors.iter().all(|error| matches!(error.kind, ErrorKind::Unavailable | ErrorKind::History)) {
            links.retain(|link| report.errors.iter().all(|error| error.target.as_ref() != Some(&link.target.name)));
            self.drain(links, &mut report).await;
        }
        Ok(report)
    }

    pub async fn load(&self, scope: &Scope, today: Option<NaiveDate>) -> Result<LoadReport> {
        self.check_scope(scope).await?;
        let mode = Mode { scope: scope.clone(), moves_changes: true, today, ..Mode::default() };
        let (mut report, mut links) = (LoadReport::default(), Vec::new());
        let open = |target| {
            let link = Link::new(self, target, mode.clone());
            async {
                let mut link = link?;
                link.open().await.map(|()| link)
            }
        };
        let targets = self.targets(scope)?;
        let opened = join_all(targets.iter().copied().map(open)).map(Ok);
        let ((), opened) = tokio::try_join!(async { self.check_claim(&self.ground().await?) }, opened)?;
        for (target, link) in targets.iter().zip(opened) {
            match link {
                Ok(link) => links.push(link),
                Err(error) => report.errors.push(Notice::new(error, Some(&target.name))),
            }
        }
        self.drain(links, &mut report).await;
        Ok(report)
    }

    /// Runs each link to its end, at its own pace, and then purges what they have all got.
    async fn drain(&self, links: Vec<Link>, report: &mut LoadReport) {
        let mut tasks = tokio::task::JoinSet::new();
        for (index, mut link) in links.into_iter().enumerate() {
            tasks.spawn(async move { (index, link.drain().await, link) });
        }
        let mut ended = tasks.join_all().await;
        ended.sort_by_key(|(index, ..)| *index);
        let purges = ended.iter().any(|(_, outcome, link)| outcome.is_ok() && link.store.state.head.witness.is_some());
        for (_, outcome, link) in ended {
            report.errors.extend(outcome.err().map(|error| Notice::new(error, Some(&link.target.name))));
            link.report(report);
        }
        if purges && let Err(error) = self.keeper().tend().await {
            report.warnings.push(Notice::new(error.context("cannot purge the shadow tables"), None));
        }
    }

    pub async fn cut(&self) -> Result<CutReport> {
        let ground = self.ground().await?;
        self.check_claim(&ground)?;
        if ground.claim.is_none() {
            return Err(Error::usage("this pipeline captures no table yet").help("run `shadowmerge init` first"));
        }
        let cut = self.source().request_cut().await?;
        Ok(CutReport { cut: cut.number, at: cut.at })
    }
}

impl Link {
    /// Makes requests until none is needed.
    pub async fn drain(&mut self) -> Result<()> {
        let drained = async {
            while self.advance().await? {}
            self.acknowledge(&[]).await
        };
        let outcome = drained.await;
        self.tables.keys().for_each(|name| self.pipeline.0.observer.finished(&self.target.name, name));
        outcome
    }

    fn report(self, report: &mut LoadReport) {
        let (target, state) = (&self.target.name, &self.store.state);
        for (name, record) in &state.records {
            let known = self.mode.scope.has_name(name) && self.pipeline.gives(name, target);
            if known && (record.stopped.is_some() || !matches!(record.phase, Phase::Dropped | Phase::Uninstalled)) {
                report.tables.push(LoadedTable {
                    table: name.clone(),
                    target: target.clone(),
                    counts: self.progress.get(name).map(|progress| progress.counts).unwrap_or_default(),
                    state: record.state(&state.head),
                    parked_total: record.parked,
                    error: record.stopped.clone(),
                });
            }
        }
        // A table that has no record is not stopped, but refused.
        for (name, trouble) in self.trouble {
            if !report
                .tables
                .iter()
                .any(|loaded| loaded.table == name && loaded.target == *target && loaded.state == TableState::Stopped)
            {
                report.errors.push(Notice::new(trouble.error, Some(target)));
            }
        }
        for warning in self.warnings {
            if !report.warnings.iter().any(|known| known.message == warning.message) {
                report.warnings.push(warning);
            }
        }
    }
}
