//! The target's calls.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::address::{Address, Store};
use super::connection::{Session, Worker};
use super::instance::Access;
use super::native::Connection;
use super::staging::Staging;
use super::{catalog, commit, ddl, dependents, error, file, lake, scan};
use crate::model::{BatchSender, Batches, Error, ErrorKind, Result, TableName};
use crate::targets::traits::guard;
use crate::targets::{Commit, Ddl, Dependent, Existing, Head, Layout, Scan, Stage, Target};

/// A process that has the file for less, such as the daemon when it looks at the head, holds nothing up.
const PASSING_VISIT: Duration = Duration::from_millis(250);

pub struct Duck {
    worker: Worker,
    staging: Staging,
}

impl Duck {
    pub fn new(address: Address) -> Result<Self> {
        Ok(Self { staging: Staging::new(address.memory_limit), worker: Worker::start(address)? })
    }

    /// Asks the catalog. A file or a lake that does not exist has nothing.
    async fn look_up<T: Default + Send + 'static>(
        &mut self,
        table: &TableName,
        ask: fn(&Connection, &TableName, bool) -> Result<T>,
    ) -> Result<T> {
        let table = table.clone();
        let look = move |session: &mut Session| match session.enter(Access::Read)? {
            Some(connection) => ask(&connection, &table, session.address.lake().is_some()),
            None => Ok(T::default()),
        };
        self.worker.run(look).await
    }
}

fn check_access(session: &mut Session) -> Result<()> {
    let connection = session.connection()?;
    match &session.address.store {
        Store::File(path) => file::check_folder(path).map(drop),
        Store::Lake(lake) => lake::check_access(&connection, lake),
    }
}

fn alter(session: &mut Session, changes: &[Ddl]) -> Result<()> {
    let access = if matches!(changes, [Ddl::Drop(_)]) { Access::Write } else { Access::Create };
    let Some(connection) = session.enter(access)? else { return Ok(()) };
    let is_lake = session.address.lake().is_some();
    let alter_all = || changes.iter().try_for_each(|change| ddl::alter(&connection, change, is_lake));
    session.transaction(&connection, alter_all).map_err(|error| match error.kind {
        ErrorKind::Conflict => error.with_kind(ErrorKind::Rejected),
        _ => error,
    })
}

fn blockers(session: &mut Session) -> Result<Vec<String>> {
    session.leave();
    let stays = |holder: &String| {
        std::thread::sleep(PASSING_VISIT);
        session.holder().as_ref() == Some(holder)
    };
    Ok(session.holder().filter(stays).map(|holder| format!("{holder}, which has the file open")).into_iter().collect())
}

#[async_trait]
impl Target for Duck {
    async fn describe(&mut self, table: &TableName) -> Result<Option<Existing>> {
        self.look_up(table, catalog::describe).await
    }

    async fn dependents(&mut self, table: &TableName) -> Result<Vec<Dependent>> {
        self.look_up(table, dependents::list).await
    }

    async fn blockers(&mut self) -> Result<Vec<String>> {
        self.worker.run(blockers).await
    }

    async fn namesakes(&mut self, table: &TableName) -> Result<Vec<TableName>> {
        self.look_up(table, catalog::namesakes).await
    }

    async fn preflight(&mut self, _tables: &[Arc<Layout>]) -> Result<Vec<Error>> {
        match self.worker.run(check_access).await {
            Err(problem) if problem.kind == ErrorKind::Usage => Ok(vec![problem]),
            outcome => outcome.map(|()| Vec::new()),
        }
    }

    async fn alter(&mut self, change: &Ddl) -> Result<()> {
        guard(self, change, dependents::refuses).await?;
        let change = change.clone();
        self.worker.run(move |session| alter(session, &[change])).await
    }

    /// A lake reads its whole catalog again after each transaction that changes it.
    async fn create_all(&mut self, tables: &[Arc<Layout>]) -> Result<()> {
        let changes: Vec<Ddl> = tables.iter().cloned().map(Ddl::Create).collect();
        self.worker.run(move |session| alter(session, &changes)).await
    }

    async fn begin(&mut self, _head: &Head) -> Result<()> {
        self.staging.take();
        let begin = |session: &mut Session| {
            session.close();
            session.await_free_file()
        };
        self.worker.run(begin).await
    }

    async fn stage(&mut self, stage: &Stage, rows: &mut Batches) -> Result<()> {
        while let Some(batch) = rows.next().await {
            self.staging.add(stage, &batch).map_err(|problem| error::writing(problem, &stage.table, &stage.owner))?;
        }
        Ok(())
    }

    fn absorb(&mut self, other: &mut dyn Target, offset: usize) -> Result<()> {
        let other: &mut Self = (other as &mut dyn Any).downcast_mut().ok_or_else(|| Error::internal("not DuckDB"))?;
        self.staging.absorb(other.staging.take(), offset);
        Ok(())
    }

    async fn commit(&mut self, wanted: &Commit) -> Result<()> {
        let (wanted, stages) = (wanted.clone(), self.staging.take());
        self.worker.run(move |session| commit::run(session, &wanted, stages).inspect_err(|_| session.close())).await
    }

    async fn abort(&mut self) {
        self.staging.take();
        self.worker.abort();
    }

    async fn scan(&mut self, wanted: &Scan, rows: &BatchSender) -> Result<()> {
        scan::send(&mut self.worker, wanted, rows).await
    }
}
