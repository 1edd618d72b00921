//! One change of a target table.

use crate::discovery::Discovery;
use crate::failpoint;
use crate::model::{Error, ErrorKind, Result};
use crate::state::StateStore;
use crate::targets::Ddl;

pub async fn alter(store: &mut StateStore, discovery: &mut Discovery, change: &Ddl) -> Result<()> {
    let names = match change {
        Ddl::Create(table) | Ddl::Rekey(table) | Ddl::Retype { table, .. } => vec![&table.name],
        Ddl::AddColumn { table, .. }
        | Ddl::RenameColumn { table, .. }
        | Ddl::DropColumn { table, .. }
        | Ddl::Drop(table) => {
            vec![table]
        }
        Ddl::RenameTable { from, to } => vec![from, to],
    };
    names.into_iter().for_each(|name| discovery.forget_target_table(&**store.dialect(), name));
    if let Ddl::Create(table) = change
        && discovery.created_ahead.remove(&table.name).is_some_and(|created| created != *table)
    {
        return Err(Error::new(ErrorKind::Busy, format!("the source has changed since {} was created", table.name)));
    }
    store.connection().alter(change).await?;
    failpoint::pass("after-ddl");
    Ok(())
}
