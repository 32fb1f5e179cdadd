//! Single rules of the protocol, each set up by hand.

use std::sync::Arc;

use weir_crds::Failure;
use weir_ledger::{Checkpoint, Ledger};

use crate::{
    block_on, block_on_with,
    worker::Reader,
    world::{Fault, World, table_name},
};

fn checkpoint(rows: std::ops::Range<u64>) -> Checkpoint {
    Reader::default().read(&rows.collect::<Vec<_>>(), true)
}

fn start(world: &World, worker: &str) -> Result<Ledger, Failure> {
    let mut ledger = block_on(Ledger::claim(Arc::new(world.clone()), world.destinations(), worker, false))?;
    block_on(ledger.recover()).map(|_| ledger)
}

fn write(ledger: &mut Ledger, rows: std::ops::Range<u64>) -> Result<(), Failure> {
    block_on(ledger.commit(checkpoint(rows)))?;
    block_on(ledger.complete())
}

fn fault_on_start(world: &World) -> String {
    match start(world, "next") {
        Err(Failure::Fault(message)) => message,
        other => panic!("expected a fault, and got {:?}", other.err()),
    }
}

fn used_world() -> World {
    let world = World::default();
    write(&mut start(&world, "first").unwrap(), 0..3).unwrap();
    world
}

#[test]
fn a_claim_fences_the_worker_before_which_then_gives_way() {
    let world = World::default();
    let (mut old, _new) = (start(&world, "old").unwrap(), start(&world, "new").unwrap());
    assert_eq!(write(&mut old, 0..1), Err(Failure::Fenced));
    assert_eq!(
        block_on(Ledger::claim(Arc::new(world.clone()), world.destinations(), "old", true)).err(),
        Some(Failure::Fenced)
    );
}

#[test]
fn a_put_that_is_not_known_to_have_landed_is_read_back() {
    for (fault, has_landed) in
        [(Fault::LostReply, true), (Fault::SelfConflict, true), (Fault::Error, false), (Fault::FalseConflict, false)]
    {
        let world = World::default();
        let mut ledger = start(&world, "only").unwrap();
        let put = world.state().calls + 1;
        world.state().faults.insert(put, fault);
        match write(&mut ledger, 0..1) {
            Ok(()) => assert!(has_landed, "{fault:?}"),
            Err(failure) => assert!(!has_landed && matches!(failure, Failure::Transient(_)), "{fault:?}: {failure}"),
        }
        assert_eq!(world.state().tables[1].len(), usize::from(has_landed), "{fault:?}");
    }
}

#[test]
fn a_worker_that_wins_a_slot_which_was_pruned_out_of_order_is_fenced() {
    let world = World::default();
    let (mut old, mut new) = (start(&world, "old").unwrap(), start(&world, "new").unwrap());
    write(&mut new, 0..1).unwrap();
    world.state().objects.remove("log/00000000000000000001.json").unwrap();
    assert_eq!(block_on(old.commit(checkpoint(0..1))), Err(Failure::Fenced));
}

/// Appends so many entries that none from before is left.
fn outlive_every_entry(ledger: &mut Ledger) {
    (0..34).for_each(|_| write(ledger, 0..0).unwrap());
}

#[test]
fn a_worker_whose_listing_misses_every_entry_is_fenced() {
    let world = World::default();
    let (mut old, mut new) = (start(&world, "old").unwrap(), start(&world, "new").unwrap());
    assert_eq!(block_on_with(old.commit(checkpoint(0..1)), || outlive_every_entry(&mut new)), Err(Failure::Fenced));
}

#[test]
fn a_log_whose_listing_misses_every_entry_is_not_started_again() {
    let world = World::default();
    let (mut busy, mut turns) = (start(&world, "busy").unwrap(), 0..6);
    let claim = Ledger::claim(Arc::new(world.clone()), world.destinations(), "late", false);
    // The turns last through a listing, a put, and the listing that checks it.
    let late = block_on_with(claim, || turns.next().into_iter().for_each(|_| outlive_every_entry(&mut busy)));
    assert_eq!(late.unwrap().log_id(), busy.log_id());
}

#[test]
fn a_worker_that_wins_a_pruned_slot_is_fenced_all_the_same() {
    let world = World::default();
    let (mut old, mut new) = (start(&world, "old").unwrap(), start(&world, "new").unwrap());
    (0..50).for_each(|row| write(&mut new, row..row + 1).unwrap());
    assert!(!world.state().objects.contains_key("log/00000000000000000001.json"));
    assert_eq!(block_on(old.commit(checkpoint(0..1))), Err(Failure::Fenced));
    write(&mut new, 50..51).unwrap();
}

#[test]
fn entries_stay_small_and_few_however_much_has_been_read() {
    let world = World::default();
    let mut ledger = start(&world, "only").unwrap();
    (0..200).for_each(|turn| write(&mut ledger, turn * 70..(turn + 1) * 70).unwrap());
    let objects = world.state().objects.clone();
    assert!(objects.iter().filter(|(name, _)| name.starts_with("log/")).all(|(_, entry)| entry.len() < 4096));
    assert!(objects.len() < 100, "{} objects", objects.len());
    assert_eq!(block_on(start(&world, "next").unwrap().files_of_term()).unwrap().len(), 2000);
}

#[test]
fn a_deleted_log_stops_the_unit_instead_of_repeating_rows() {
    let world = used_world();
    world.state().objects.clear();
    assert!(fault_on_start(&world).contains("would be written twice"));
}

#[test]
fn a_recreated_table_stops_the_unit() {
    let world = used_world();
    world.state().tables = Default::default();
    world.state().table_generation += 1;
    assert!(fault_on_start(&world).contains("was deleted or replaced"));
}

#[test]
fn a_log_restored_from_an_older_copy_stops_the_unit() {
    let world = used_world();
    let backup = world.state().objects.clone();
    write(&mut start(&world, "second").unwrap(), 3..6).unwrap();
    world.state().objects = backup;
    assert!(fault_on_start(&world).contains("restored from an older copy"));
}

#[test]
fn a_newer_workers_commit_is_not_taken_for_a_restored_log() {
    let world = World::default();
    let mut old = start(&world, "old").unwrap();
    block_on(old.commit(checkpoint(0..1))).unwrap();
    write(&mut start(&world, "new").unwrap(), 1..2).unwrap();
    assert_eq!(block_on(old.complete()), Err(Failure::Fenced));
}

#[test]
fn staged_rows_are_not_dropped_with_their_writer() {
    let world = used_world();
    let mut destinations = world.destinations();
    destinations.remove(&table_name("direct"));
    let mut ledger = block_on(Ledger::claim(Arc::new(world), destinations, "next", false)).unwrap();
    assert!(block_on(ledger.recover()).unwrap_err().to_string().contains("rows are staged for table db.direct"));
}

#[test]
fn a_log_of_a_newer_format_is_refused() {
    let world = used_world();
    world.state().objects.insert("log/00000000000000000009.json".into(), br#"{"format":2,"data":7}"#.into());
    assert!(fault_on_start(&world).contains("format 2, from a newer Weir"));
}
