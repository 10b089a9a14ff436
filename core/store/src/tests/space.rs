//! What the store costs on disk.

use super::*;

fn file_sizes(disk: &SimulatedDisk, dir: &str) -> Vec<u64> {
    let dir = Path::new("/data").join(dir);
    let size = |name: &String| disk.open(&dir.join(name), Access::Cached).unwrap().size().unwrap();
    disk.list(&dir).unwrap().iter().map(size).collect()
}

fn segment_bytes(disk: &SimulatedDisk) -> u64 {
    file_sizes(disk, "segments").iter().sum()
}

#[test]
fn a_lane_that_keeps_up_writes_no_segment() {
    let disk = SimulatedDisk::default();
    let (store, _) = open(&disk).unwrap();
    for seq in 0..100 {
        let together = store.atomically();
        store.enqueue(LANE, seq, &[message(seq, 3000)], false);
        let position = store.settle(LANE, Some(seq..seq + 1));
        drop(together);
        wait(&store, position).unwrap();
    }
    drop(store);
    assert_eq!((segment_bytes(&disk), file_sizes(&disk, "log").len()), (0, 2));
}

#[test]
fn bodies_fanned_out_to_many_lanes_are_stored_once_and_outlive_all_but_the_last() {
    for (count, len) in [(1, 40_000), (200, 200)] {
        let disk = SimulatedDisk::default();
        let (store, _) = open(&disk).unwrap();
        let messages: Vec<_> = (0..count).map(|seq| message(seq, len)).collect();
        let together = store.atomically();
        for queue in 0..100 {
            store.enqueue(Lane { queue, part: 0 }, queue, &messages, true);
        }
        drop(together);
        drop(store);
        assert!(segment_bytes(&disk) < 60_000);

        let (store, _) = open(&disk).unwrap();
        (0..99).for_each(|queue| _ = store.drop_queue(queue));
        drop(store);
        let (store, _) = open(&disk).unwrap();
        let found = read(&store, Lane { queue: 99, part: 0 }, 0..1000, Position::default());
        assert_eq!(found.unwrap(), (99..).zip(messages).collect::<Vec<_>>());
    }
}

#[test]
fn many_small_lanes_share_a_file() {
    let disk = SimulatedDisk::default();
    let (store, _) = open(&disk).unwrap();
    let together = store.atomically();
    for queue in 0..500 {
        store.enqueue(Lane { queue, part: 0 }, 0, &[message(queue, 10)], false);
    }
    drop(together);
    drop(store);
    assert_eq!(file_sizes(&disk, "segments").len(), 1);
    assert_eq!(open(&disk).unwrap().1.lanes.len(), 500);
}

#[test]
fn a_few_survivors_do_not_pin_their_segments() {
    let disk = SimulatedDisk::default();
    let (store, _) = open(&disk).unwrap();
    let slow = Lane { queue: 2, part: 0 };
    for seq in 0..100 {
        store.enqueue(slow, seq, &[message(seq, 10)], false);
        wait(&store, store.enqueue(LANE, seq, &[message(seq, 20_000)], false)).unwrap();
    }
    store.drop_queue(LANE.queue);
    drop(store);
    assert!(segment_bytes(&disk) < 2 * OPTIONS.log_file_bytes, "{}", segment_bytes(&disk));
    let (store, _) = open(&disk).unwrap();
    assert_eq!(read(&store, slow, 0..100, Position::default()).unwrap().len(), 100);
}
