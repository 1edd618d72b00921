//! An attempt's rows, which wait in a temporary file until the statements of its commit read them.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use super::chunk::{self, CHUNK_ROWS, Fields};
use super::vector::Input;
use crate::model::{Batch, Error, Kind, Result};
use crate::spill::{ByteFile, Extent};
use crate::targets::Stage;

/// One thread of DuckDB reads so many rows in a run, and they become one row group.
pub const GROUP_ROWS: usize = 122_880;
/// Each thread holds a group while it writes, so there is one for so much of the memory limit.
pub const MEMORY_PER_THREAD: u64 = 200_000_000;
/// It holds a group however wide the rows are. So a stage is cut into pieces that land one after the
/// other, and the memory limit has room for this many.
const PIECES_IN_MEMORY: u64 = 6;

pub struct Staging {
    piece_bytes: u64,
    file: ByteFile,
    stages: BTreeMap<usize, Staged>,
    /// Those of other attempts, which have their own files.
    absorbed: Stages,
}

#[derive(Default)]
pub struct Staged {
    pub rows: u64,
    pub pieces: Vec<Piece>,
}

#[derive(Clone, Default)]
pub struct Piece {
    groups: Vec<Group>,
    bytes: u64,
    pub has_deletions: bool,
    /// A group of it would outgrow one thread's share of a piece.
    is_wide: bool,
    /// The extent of the key's first column, where that can be told.
    keys: Option<Keys>,
}

#[derive(Clone, Copy)]
struct Keys {
    lowest: i128,
    highest: i128,
    lowest_chunk: Chunk,
}

#[derive(Clone, Default)]
struct Group {
    /// It is set once the attempt has staged all.
    file: Arc<ByteFile>,
    chunks: Vec<Chunk>,
    rows: usize,
    bytes: u64,
}

#[derive(Clone, Copy)]
struct Chunk {
    place: Extent,
    rows: usize,
}

fn kinds(stage: &Stage) -> Vec<Kind> {
    stage.table.columns.iter().map(|column| column.ty.kind).collect()
}

fn misfit() -> Error {
    Error::rejected("a value is not of its column's type")
}

impl Staged {
    /// All its rows as one piece.
    pub fn whole(&self) -> Piece {
        let groups = self.pieces.iter().flat_map(|piece| piece.groups.clone()).collect();
        Piece { groups, has_deletions: self.pieces.iter().any(|piece| piece.has_deletions), ..Piece::default() }
    }
}

impl Piece {
    /// A few of its rows, one of which has the lowest value in the key's first column.
    pub fn lowest_rows(&self) -> Option<Self> {
        let (chunk, file) = (self.keys?.lowest_chunk, self.groups.first()?.file.clone());
        Some(Self { groups: vec![Group { file, chunks: vec![chunk], rows: chunk.rows, bytes: 0 }], ..Self::default() })
    }

    /// Whether it has only upserts, of keys above all those of `earlier`, and one statement has the memory for both.
    pub fn continues(&self, earlier: &Self) -> bool {
        let ascends = self.keys.zip(earlier.keys).is_some_and(|(own, earlier)| own.lowest > earlier.highest);
        ascends && !self.is_wide && !earlier.is_wide && !self.has_deletions
    }

    fn open_group(&mut self) -> &mut Group {
        if self.groups.last().is_none_or(|group| group.rows == GROUP_ROWS) {
            self.groups.push(Group::default());
        }
        let last = self.groups.len() - 1;
        &mut self.groups[last]
    }

    fn note_keys(&mut self, new: Option<Keys>) {
        let widen = |(old, new): (Keys, Keys)| Keys {
            highest: old.highest.max(new.highest),
            ..if new.lowest < old.lowest { new } else { old }
        };
        self.keys = if self.bytes == 0 { new } else { self.keys.zip(new).map(widen) };
    }
}

impl Staging {
    pub fn new(memory_limit: u64) -> Self {
        let (file, stages, absorbed) = Default::default();
        Self { piece_bytes: memory_limit / PIECES_IN_MEMORY, file, stages, absorbed }
    }

    pub fn add(&mut self, stage: &Stage, batch: &Batch) -> Result<()> {
        let (kinds, mut unread, staged) =
            (kinds(stage), &batch.bytes[..], self.stages.entry(stage.number).or_default());
        let widest_row = self.piece_bytes.min(MEMORY_PER_THREAD / PIECES_IN_MEMORY) / GROUP_ROWS as u64;
        while !unread.is_empty() {
            if staged.pieces.last().is_none_or(|piece| piece.bytes >= self.piece_bytes) {
                staged.pieces.push(Piece::default());
            }
            let (last, before) = (staged.pieces.len() - 1, unread.len());
            let piece = &mut staged.pieces[last];
            let room = CHUNK_ROWS.min(GROUP_ROWS - piece.open_group().rows);
            let fields = Fields::split(&mut unread, &kinds, room).ok_or_else(misfit)?;
            let (rows, bytes) = (fields.rows(), (before - unread.len()) as u64);
            let (place, extent) = self.file.append(|out| {
                let start = out.len();
                fields.write(out).ok_or_else(misfit)?;
                let first_of_key = |first: &usize| chunk::columns(&out[start..], &kinds, rows).nth(*first);
                Ok(stage.table.key.first().and_then(first_of_key).and_then(|column| column.extent()))
            })?;
            let chunk = Chunk { place, rows };
            piece.note_keys(extent.map(|keys| Keys {
                lowest: *keys.start(),
                highest: *keys.end(),
                lowest_chunk: chunk,
            }));
            let group = piece.open_group();
            group.chunks.push(chunk);
            (group.rows, group.bytes) = (group.rows + rows, group.bytes + bytes);
            let is_wide = group.bytes > widest_row * group.rows as u64;
            (piece.is_wide, piece.bytes) = (piece.is_wide || is_wide, piece.bytes + bytes);
            staged.rows += rows as u64;
            piece.has_deletions |= fields.has_deletions();
        }
        Ok(())
    }

    pub fn absorb(&mut self, others: Stages, offset: usize) {
        self.absorbed.0.extend(others.0.into_iter().map(|(number, staged)| (number + offset, staged)));
    }

    /// Leaves it empty, for the next attempt.
    pub fn take(&mut self) -> Stages {
        let (file, mut own, mut all) =
            (Arc::new(take(&mut self.file)), take(&mut self.stages), take(&mut self.absorbed));
        let groups = own.values_mut().flat_map(|staged| &mut staged.pieces).flat_map(|piece| &mut piece.groups);
        groups.for_each(|group| group.file = file.clone());
        all.0.append(&mut own);
        all
    }
}

/// All that an attempt has staged.
#[derive(Default)]
pub struct Stages(BTreeMap<usize, Staged>);

impl Stages {
    /// `None` if it has no rows.
    pub fn get(&self, stage: &Stage) -> Option<&Staged> {
        self.0.get(&stage.number)
    }
}

/// What one statement reads. The first column is the flag.
pub struct Rows {
    kinds: Vec<Kind>,
    groups: Vec<Group>,
}

impl Rows {
    pub fn new(stage: &Stage, pieces: Vec<Piece>) -> Self {
        let mut groups: Vec<Group> = pieces.into_iter().flat_map(|piece| piece.groups).collect();
        // After a short group, each of DuckDB's would hold two stretches of keys, and be read by more queries.
        groups.sort_by_key(|group| group.rows < GROUP_ROWS);
        Self { kinds: kinds(stage), groups }
    }

    pub fn width(&self) -> usize {
        self.kinds.len() + 1
    }

    pub fn count(&self) -> u64 {
        self.groups.iter().map(|group| group.rows as u64).sum()
    }
}

/// One thread's way through the groups that it takes.
#[derive(Default)]
pub struct Reader {
    /// The number of its group, and of the next chunk in that.
    next: Option<(usize, usize)>,
    buffer: Vec<u8>,
}

impl Reader {
    /// Fills each vector with its column of the next rows, and says how many those are: 0 at the end.
    pub fn fill<'v>(
        &'v mut self,
        rows: &'v Rows,
        take_group: impl FnOnce() -> usize,
        vectors: &mut [(usize, Input<'v>)],
    ) -> Result<usize> {
        let (number, index) = self.next.unwrap_or_else(|| (take_group(), 0));
        let Some(Group { file, chunks, .. }) = rows.groups.get(number) else { return Ok(0) };
        self.next = (index + 1 < chunks.len()).then_some((number, index + 1));
        let chunk = chunks.get(index).ok_or_else(|| Error::internal("staged rows are missing"))?;
        let bytes = file.read(chunk.place, &mut self.buffer)?;
        chunk::fill(bytes, &rows.kinds, chunk.rows, vectors).ok_or_else(misfit)?;
        Ok(chunk.rows)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;
    use crate::model::{ColumnType, Flag, RowBuilder, TableName};
    use crate::targets::{Layout, TargetColumn};

    const ROW_BYTES: u64 = 19;

    fn stage_of(number: usize, kind: Kind) -> Stage {
        let columns = vec![TargetColumn::new("id", ColumnType::new("", kind))];
        let table = Layout { name: TableName::new("main", "t"), columns, key: vec![0], key_is_unique: false };
        Stage { number, table: Arc::new(table), owner: String::new(), eager: false }
    }

    fn stage(number: usize) -> Stage {
        stage_of(number, Kind::Int64)
    }

    fn batch(ids: Range<usize>) -> Batch {
        let mut rows = RowBuilder::default();
        for id in ids {
            rows.start(Flag::Upsert, 1);
            rows.push_field(Some(&(id as u64).to_be_bytes()));
        }
        rows.take()
    }

    /// Those of a chunk follow each other.
    fn ids(groups: &[Group]) -> Vec<usize> {
        let mut ids = Vec::new();
        for Group { file, chunks, .. } in groups {
            for chunk in chunks {
                let (kinds, buffer) = (kinds(&stage(0)), &mut Vec::new());
                let column = chunk::columns(file.read(chunk.place, buffer).unwrap(), &kinds, chunk.rows).last();
                ids.extend(column.unwrap().extent().unwrap().map(|id| id as usize));
            }
        }
        ids
    }

    fn all_ids(stages: &Stages, number: usize) -> Vec<usize> {
        ids(&stages.get(&stage(number)).unwrap().whole().groups)
    }

    /// With a batch for each key. An empty one is NULL.
    fn piece(kind: Kind, keys: &[&str], memory_limit: u64) -> Piece {
        let (stage, mut staging) = (stage_of(0, kind), Staging::new(memory_limit));
        for key in keys {
            let mut rows = RowBuilder::default();
            rows.start(Flag::Upsert, 1);
            if key.is_empty() {
                rows.push_field(None)
            } else {
                assert!(rows.push_text(kind, key))
            }
            staging.add(&stage, &rows.take()).unwrap();
        }
        staging.take().get(&stage).unwrap().pieces[0].clone()
    }

    #[test]
    fn interleaved_stages_each_get_their_own_rows_back_in_order() {
        let (mut staging, mut expected, mut next) = (Staging::new(u64::MAX), [vec![], vec![]], 0);
        for (number, rows) in [(0, 3), (1, 2), (1, 20_000), (1, 0), (0, 9000), (0, 9000), (0, 1), (1, 20_000), (0, 5)] {
            staging.add(&stage(number), &batch(next..next + rows)).unwrap();
            expected[number].extend(next..next + rows);
            next += rows;
        }
        let stages = staging.take();
        for (number, expected) in expected.iter().enumerate() {
            assert_eq!(&all_ids(&stages, number), expected);
        }
        assert!(staging.take().get(&stage(0)).is_none());
    }

    #[test]
    fn absorbed_stages_keep_their_rows_under_new_numbers() {
        let [mut own, mut other] = [u64::MAX; 2].map(Staging::new);
        own.add(&stage(0), &batch(0..2)).unwrap();
        other.add(&stage(0), &batch(2..4)).unwrap();
        own.absorb(other.take(), 1);
        own.add(&stage(2), &batch(4..6)).unwrap();
        let stages = own.take();
        assert_eq!([0, 1, 2].map(|number| all_ids(&stages, number)), [[0, 1], [2, 3], [4, 5]]);
        assert!(own.take().get(&stage(1)).is_none());
    }

    #[test]
    fn a_piece_continues_another_only_above_all_its_keys_and_where_order_and_equality_agree() {
        let uuids = ["80000000-0000-0000-0000-000000000000", "7fffffff-ffff-ffff-ffff-ffffffffffff"];
        let examples: [(_, &[&str], &[&str], _); 11] = [
            (Kind::Int16, &["1", "-2"], &["256", "2"], true),
            (Kind::Int16, &["1", "3", "-2"], &["256", "2", "4"], false),
            (Kind::Int16, &["1"], &["1"], false),
            (Kind::Int16, &["1"], &["2", "", "3"], false),
            (Kind::Decimal { digits: Some((9, 2)) }, &["9.25", "9.5"], &["10"], true),
            (Kind::Decimal { digits: Some((38, 2)) }, &["-1e30"], &["1e30"], true),
            (Kind::Date, &["1999-12-31", "2024-01-01"], &["infinity"], true),
            (Kind::Timestamp, &["-infinity"], &["1999-12-31 00:00:00"], true),
            (Kind::Uuid, &uuids[1..], &uuids[..1], true),
            (Kind::Float64, &["1"], &["2"], false),
            (Kind::TEXT, &["a"], &["b"], false),
        ];
        for (kind, earlier, later, expected) in examples {
            let [first, second] = [earlier, later].map(|keys| piece(kind, keys, u64::MAX));
            assert_eq!((second.continues(&first), first.continues(&second)), (expected, false), "{later:?}");
        }
    }

    #[test]
    fn pieces_stay_apart_if_a_group_of_their_rows_would_outgrow_the_memory() {
        let enough = PIECES_IN_MEMORY * GROUP_ROWS as u64 * ROW_BYTES;
        let continues = |limit| piece(Kind::Int64, &["2"], limit).continues(&piece(Kind::Int64, &["1"], limit));
        assert_eq!([enough, enough - 1].map(continues), [true, false]);
    }

    #[test]
    fn a_piece_finds_its_lowest_key_again() {
        let lowest = piece(Kind::Int64, &["7", "3", "5"], u64::MAX).lowest_rows().unwrap();
        assert_eq!(ids(&lowest.groups), [3]);
    }

    #[test]
    fn a_stage_is_cut_into_pieces_by_memory_and_those_into_row_groups_of_which_the_short_land_last() {
        let piece_rows = GROUP_ROWS + CHUNK_ROWS;
        let mut staging = Staging::new(PIECES_IN_MEMORY * piece_rows as u64 * ROW_BYTES);
        staging.add(&stage(0), &batch(0..piece_rows + GROUP_ROWS)).unwrap();
        let pieces = staging.take().get(&stage(0)).unwrap().pieces.clone();
        let outline = |groups: &[Group]| -> Vec<_> { groups.chunks(1).map(|one| (ids(one)[0], one[0].rows)).collect() };
        let (first, short, last) = ((0, GROUP_ROWS), (GROUP_ROWS, CHUNK_ROWS), (piece_rows, GROUP_ROWS));
        assert_eq!(
            pieces.iter().map(|piece| outline(&piece.groups)).collect::<Vec<_>>(),
            [&[first, short][..], &[last]]
        );
        assert_eq!(outline(&Rows::new(&stage(0), pieces).groups), [first, last, short]);
    }
}
