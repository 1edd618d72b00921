//! From a binding to a table's migration and plan. Every command and the daemon come this way, so they cannot disagree.

use std::collections::HashMap;
use std::sync::Arc;

use super::computed::{bind_columns, check_computed};
use super::schemas::SchemaCache;
use crate::model::{Error, ErrorKind, Result, TableName};
use crate::pipeline::Assignment;
use crate::plan::{
    self, Actual, ActualTable, Binding, Bindings, BoundTable, Claimant, Desired, Evidence, InitOptions, Migration,
    Owners, Planned, Refused, Situation, TablePlan, companion_name, not_initialised,
};
use crate::source::{Source, SourceIdentity};
use crate::state::{Origin, Owner, Phase, State, StateStore, TableRecord, other_owners};
use crate::targets::{Dialect, Filter, Layout, Literal, TargetColumn};

pub struct Discovery {
    assignment: Arc<Assignment>,
    schemas: SchemaCache,
    /// Read at most once after each `bind`.
    owners: Option<Owners>,
    /// The tables that count as missing until their migrations have run, although we have made them.
    pub created_ahead: HashMap<TableName, Arc<Layout>>,
}

/// What a table needs before it can be loaded.
pub struct Assessment {
    pub bound: BoundTable,
    pub desired: Desired,
    pub migration: Migration,
    /// The tables before the migration.
    pub found: Actual,
    /// The name that its record is stored under, and whether that record is of this target table.
    pub stored_as: Option<String>,
    pub is_known: bool,
    pub options: InitOptions,
}

impl Discovery {
    pub fn new(assignment: Arc<Assignment>) -> Self {
        Self { assignment, schemas: SchemaCache::default(), owners: None, created_ahead: HashMap::new() }
    }

    pub fn source(&self) -> &Source {
        self.assignment.source()
    }

    /// Does most of the first `bind`'s work, for which the target's state need not be known yet.
    pub async fn describe_source(&mut self) -> Result<()> {
        let pipeline = &self.assignment.pipeline;
        let listed = pipeline.source().list_tables().await?;
        self.schemas.catalogue(pipeline.source(), &listed, pipeline.config(), &State::default()).await.map(drop)
    }

    /// The tables of the scope, as the source has them now.
    pub async fn bind(&mut self, store: &StateStore) -> Result<Bindings> {
        self.bind_to(store, store.state()).await
    }

    /// As `bind`, when only the source has changed since the last.
    pub async fn bind_again(&mut self, store: &StateStore) -> Result<Bindings> {
        let owners = self.owners.take();
        self.bind(store).await.inspect(|_| self.owners = owners)
    }

    /// As `bind`, for a state that was not read from `store`.
    pub async fn bind_to(&mut self, store: &StateStore, state: &State) -> Result<Bindings> {
        let Assignment { pipeline, target, scope, .. } = &*self.assignment;
        let (config, listed) = (pipeline.config(), pipeline.source().list_tables().await?);
        let catalogue = self.schemas.catalogue(pipeline.source(), &listed, config, state).await?;
        self.owners = None;
        Ok(plan::bind(config, target, (&**store.dialect(), store.tables()), &catalogue, state).within(scope))
    }

    /// Holds a table's settings against its columns, and has the source try those that are SQL.
    pub async fn bind_columns(&self, binding: &Binding, identity: &SourceIdentity) -> Result<BoundTable> {
        let (Binding { name, settings, .. }, source) = (binding, self.assignment.source());
        let mut bound = bind_columns(source, binding, &identity.facts).await?;
        check_computed(source, &bound).await?;
        if settings.filter.is_some() || settings.delete_field.is_some() {
            let tried = async {
                source.try_reading(&bound.reading).await?;
                source.filter_is_immutable(&bound.reading).await
            };
            let is_immutable = tried.await.map_err(|error| match error.kind {
                ErrorKind::Rejected => {
                    let setting = if settings.filter.is_some() { "where" } else { "delete_values" };
                    Error::usage(format!("{name}: the source refuses its settings: {error}"))
                        .help(format!("correct {setting} ({})", settings.place(setting)))
                }
                _ => error.in_table(name),
            })?;
            bound.filter_drifts = !is_immutable;
        }
        if bound.policy.extraction == plan::Extraction::AbovePointer {
            bound.blind_spot = source.field_origin(&bound.reading).await?.blind_spot();
        }
        Ok(bound)
    }

    /// Fails if the table cannot go to this target as it is set up. Returns the owners that it is to be taken from too.
    pub async fn examine(
        &mut self,
        store: &mut StateStore,
        binding: &Binding,
        identity: &SourceIdentity,
        options: InitOptions,
    ) -> Result<(Assessment, Vec<Owner>)> {
        let bound = self.bind_columns(binding, identity).await?;
        if let Some(obstacle) = identity.facts.obstacle.as_ref().filter(|_| bound.policy.is_captured()) {
            return Err(obstacle.clone());
        }
        plan::check_pointer(&bound, &self.assignment.target, binding.stored_as.is_none() || options.again)?;
        let desired = plan::desired(&**store.dialect(), &self.assignment.target, &bound)?;
        let replaced = self.owners_to_replace(store, &desired, identity).await?;
        Ok((self.assess(store, bound, desired, binding.stored_as.clone(), options, &[]).await?, replaced))
    }

    pub async fn owners_to_replace(
        &mut self,
        store: &mut StateStore,
        desired: &Desired,
        identity: &SourceIdentity,
    ) -> Result<Vec<Owner>> {
        let owners = match &mut self.owners {
            Some(owners) => owners,
            unread => {
                let owners = other_owners(store).await?;
                let schema =
                    if owners.is_empty() { String::new() } else { store.connection().default_schema().await? };
                unread.insert(Owners::new(&**store.dialect(), owners, schema))
            }
        };
        let Assignment { pipeline, target, purpose, .. } = &*self.assignment;
        let claimant = Claimant {
            config: pipeline.config(),
            target: &target.name,
            identity: &identity.facts.identity,
            takes_over: purpose.takes_over(),
        };
        owners.to_replace(&**store.dialect(), desired, &claimant)
    }

    pub async fn assess(
        &mut self,
        store: &mut StateStore,
        bound: BoundTable,
        desired: Desired,
        stored_as: Option<String>,
        options: InitOptions,
        refused: &[Refused],
    ) -> Result<Assessment> {
        let (assignment, dialect) = (self.assignment.clone(), store.dialect().clone());
        let stored = stored_as.as_deref().map(|name| store.record(name).cloned()).transpose()?;
        let former = stored.as_ref().map(|record| plan::former_names(record, &desired.definition)).unwrap_or_default();
        // Where the config has chosen another target table, what that holds is not ours.
        let record =
            stored.as_deref().filter(|record| record.definition.target == desired.main.name || !former.is_empty());
        let mut actual = self.look(store, &desired, &former).await?;
        let sharers = &plan::sharers(store.state(), &desired, stored.as_deref());
        let migration = loop {
            let (dialect, target, bound, desired) = (&*dialect, &assignment.target, &bound, &desired);
            let situation =
                Situation { dialect, target, bound, desired, record, sharers, actual: &actual, options, refused };
            match plan::plan_migration(&situation)? {
                Planned::Ready(migration) => break *migration,
                Planned::Needs(evidence) => {
                    gather(store, &mut actual, evidence, desired.definition.origin.as_ref()).await?
                }
            }
        };
        let assessment =
            Assessment { bound, desired, migration, found: actual, stored_as, is_known: record.is_some(), options };
        self.plan(&*dialect, &assessment)?;
        Ok(assessment)
    }

    pub fn plan(&self, dialect: &dyn Dialect, assessment: &Assessment) -> Result<TablePlan> {
        let Assessment { bound, desired, migration, .. } = assessment;
        TablePlan::new(dialect, bound, desired, migration, self.assignment.pipeline.config().source.max_value_size)
    }

    /// The desired tables as the target has them, under their names or under `former` ones.
    pub async fn look(&mut self, store: &mut StateStore, desired: &Desired, former: &[TableName]) -> Result<Actual> {
        let main = self.locate(store, &desired.main.name, former).await?;
        let Some(layout) = &desired.companion else { return Ok(Actual { main, companion: None }) };
        let former: Vec<TableName> = former.iter().map(|name| companion_name(&**store.dialect(), name)).collect();
        Ok(Actual { main, companion: self.locate(store, &layout.name, &former).await? })
    }

    async fn locate(
        &mut self,
        store: &mut StateStore,
        name: &TableName,
        former: &[TableName],
    ) -> Result<Option<ActualTable>> {
        let mut found = self.schemas.describe(store.connection(), name).await?;
        for other in former {
            if found.as_ref().is_some_and(|found| store.dialect().same_table(&found.name, other)) {
                continue;
            }
            match (self.schemas.describe(store.connection(), other).await?, &found) {
                (Some(_), Some(first)) => {
                    let message = format!("cannot rename {other} to {name}: the target has both it and {}", first.name);
                    return Err(Error::rejected(message).help("drop or rename one of them"));
                }
                (table, _) => found = found.or(table),
            }
        }
        Ok(found)
    }

    /// A table with all that depends on it.
    pub async fn with_dependents(&mut self, store: &mut StateStore, name: &TableName) -> Result<Option<ActualTable>> {
        let mut actual = Actual { main: self.locate(store, name, &[]).await?, companion: None };
        gather(store, &mut actual, Evidence::Dependents, None).await.map(|()| actual.main)
    }

    /// A table's plan as source and target are now, for commands that alter neither.
    pub async fn present_plan(&mut self, store: &mut StateStore, name: &str) -> Result<(TablePlan, Arc<TableRecord>)> {
        let mut bindings = self.bind(store).await?;
        let refusal = bindings.refused.remove(name);
        let gone = || refusal.unwrap_or_else(|| Error::usage(format!("the source has no table {name}")));
        self.plan_of(store, bindings.get(name).ok_or_else(gone)?).await
    }

    /// As `present_plan`, for a table that was bound a while ago. It spares a look at all the others.
    pub async fn present_plan_of(
        &mut self,
        store: &mut StateStore,
        binding: &Binding,
    ) -> Result<(TablePlan, Arc<TableRecord>)> {
        let has_same_record =
            binding.stored_as.as_ref() == Some(&binding.name) && store.records().contains_key(&binding.name);
        if has_same_record && self.assignment.source().is_current(&binding.table).await? {
            return self.plan_of(store, binding).await;
        }
        self.present_plan(store, &binding.name).await
    }

    async fn plan_of(&mut self, store: &mut StateStore, binding: &Binding) -> Result<(TablePlan, Arc<TableRecord>)> {
        let (name, source) = (&binding.name, self.assignment.source().clone());
        let record = binding.stored_as.as_ref().and_then(|stored_as| store.records().get(stored_as)).cloned();
        let record =
            record.filter(|record| *record.phase() != Phase::Uninstalled).ok_or_else(|| not_initialised(name))?;
        let identity = source.identity().await?;
        let mut bound = self.bind_columns(binding, &identity).await?;
        let capture = match record.fingerprint.capture {
            Some(id) if record.is_captured() && identity.is_installed() => source.capture(id).await?,
            _ => None,
        };
        let spec = bound.reading.capture_spec();
        bound.reading.capture = capture.filter(|capture| spec.is_some_and(|spec| spec.fits(capture))).map(|c| c.id);

        let desired = plan::desired(&**store.dialect(), &self.assignment.target, &bound)?;
        let assessment =
            self.assess(store, bound, desired, binding.stored_as.clone(), InitOptions::default(), &[]).await?;
        if !assessment.is_known || !assessment.migration.actions.is_empty() || binding.stored_as.as_ref() != Some(name)
        {
            let message = format!("{name}: the target's {} lacks a change of the source", assessment.desired.main.name);
            return Err(Error::usage(message).help("run `shadowmerge load` first; `shadowmerge check` shows its DDL"));
        }
        Ok((self.plan(&**store.dialect(), &assessment)?, record))
    }

    /// Has a source table described again, for a change that its stamp does not show, such as a role's rights.
    pub fn forget_source_table(&mut self, oid: u32) {
        self.schemas.forget_source_table(oid);
    }

    /// With its companion, if it has one.
    pub fn forget_target_table(&mut self, dialect: &dyn Dialect, name: &TableName) {
        self.schemas.forget_target_table(name);
        self.schemas.forget_target_table(&companion_name(dialect, name));
    }

    pub fn forget_target_tables(&mut self) {
        self.schemas.forget_target_tables();
    }

    pub fn forget_owners(&mut self) {
        self.owners = None;
    }
}

/// In a table that is shared, only the rows of `origin` count.
async fn gather(
    store: &mut StateStore,
    actual: &mut Actual,
    evidence: Evidence,
    origin: Option<&Origin>,
) -> Result<()> {
    for table in [&mut actual.main, &mut actual.companion].into_iter().flatten() {
        match evidence {
            Evidence::Dependents => table.dependents = Some(store.connection().dependents(&table.name).await?),
            Evidence::Rows => table.has_rows = Some(has_rows(store, table, origin).await?),
        }
    }
    Ok(())
}

async fn has_rows(store: &mut StateStore, table: &ActualTable, origin: Option<&Origin>) -> Result<bool> {
    let scope = origin.and_then(|origin| Some((table.column(&**store.dialect(), &origin.column)?, &origin.value)));
    let Some(column) = scope.map(|(column, _)| column).or(table.existing.columns.first()) else { return Ok(false) };
    let columns = vec![TargetColumn::new(&column.name, column.ty.clone())];
    let layout = Layout { name: table.name.clone(), columns, key: Vec::new(), key_is_unique: false };
    let filter = scope.map(|(_, value)| Filter::equal(0, Literal::Text(value.clone())));
    store.connection().has_rows(Arc::new(layout), filter.into_iter().collect()).await
}
