//! Creates new tables all at once and ahead of their migrations, where that is quicker than one by one.

use std::sync::Arc;

use crate::discovery::{Assessment, Discovery};
use crate::model::Result;
use crate::plan::{Action, is_table_fault};
use crate::state::StateStore;
use crate::targets::{Ddl, Layout};

/// Each migration still creates its tables: it finds them there, or else names the one that is at fault.
pub async fn create_ahead(store: &mut StateStore, discovery: &mut Discovery, assessments: &[Assessment]) -> Result<()> {
    let created = |action: &Action| match action {
        Action::Alter(Ddl::Create(table)) => Some(table.clone()),
        _ => None,
    };
    let only_created = |it: &Assessment| it.migration.actions.iter().map(created).collect::<Option<Vec<_>>>();
    let tables: Vec<Arc<Layout>> = assessments.iter().filter_map(only_created).flatten().collect();
    if tables.is_empty() || !store.dialect().creates_in_bulk() {
        return Ok(());
    }
    for table in &tables {
        discovery.created_ahead.entry(table.name.clone()).or_insert_with(|| table.clone());
    }
    store.create_tables_and(tables).await.or_else(|error| if is_table_fault(&error) { Ok(()) } else { Err(error) })
}
