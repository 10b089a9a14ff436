//! Weighted rendezvous hashing. A value falls in a slot, every destination draws a lot for that
//! slot, and the lowest wins. A lot depends on no other destination, so their order does not
//! matter, and a slot moves only to one that comes or from one that goes.
//!
//! Changing any arithmetic here would move the keys of every running application.

use std::f64::consts::LN_2;

pub(super) type Slot = u16;

/// A destination, as far as the draw is concerned.
#[derive(Clone, Copy, Default)]
pub(super) struct Bidder {
    seed: u64,
    weight: f64,
}

impl Bidder {
    pub(super) fn new(name: &[u8], weight: f64) -> Self {
        Self { seed: hash(name), weight }
    }

    /// Exponentially distributed at the rate of the weight, which makes the chance of being the
    /// lowest proportional to it.
    fn lot(self, slot: Slot) -> f64 {
        minus_ln(mix(self.seed ^ mix(slot.into()))) / self.weight
    }
}

#[inline]
pub(super) fn slot_of(value: &[u8]) -> Slot {
    hash(value) as Slot
}

/// The place of the winner among `bidders`.
pub(super) fn draw(slot: Slot, bidders: impl Iterator<Item = Bidder>) -> Option<usize> {
    let lots = bidders.map(|it| (it.lot(slot).to_bits(), it.seed));
    lots.enumerate().min_by_key(|(_, lot)| *lot).map(|(place, _)| place)
}

/// FNV-1a, whose weak low bits are then mixed.
#[inline]
fn hash(bytes: &[u8]) -> u64 {
    let step = |state: u64, byte: &u8| (state ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    mix(bytes.iter().fold(0xcbf2_9ce4_8422_2325, step))
}

/// The finaliser of SplitMix64.
#[inline]
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// −ln(`fraction` / 2⁶⁴), to four digits. `f64::ln` may round differently in another build.
fn minus_ln(fraction: u64) -> f64 {
    let halvings = (fraction | 1).leading_zeros();
    let rest = ((fraction | 1) << halvings) as f64 / u64::MAX as f64;
    let z = (1.0 - rest) / (1.0 + rest);
    let atanh = z * (1.0 + z * z * (1.0 / 3.0 + z * z * (1.0 / 5.0 + z * z * (1.0 / 7.0))));
    f64::from(halvings) * LN_2 + 2.0 * atanh
}

#[cfg(test)]
mod tests {
    use super::*;

    fn winners(weights: &[f64]) -> Vec<usize> {
        let bidders =
            weights.iter().zip(b'a'..).map(|(weight, name)| Bidder::new(&[name], *weight));
        (0..=Slot::MAX).map(|slot| draw(slot, bidders.clone()).unwrap()).collect()
    }

    #[test]
    fn shares_follow_the_weights() {
        let weights = [1e9, 2e9, 7e9, 10e9];
        let winners = winners(&weights);
        for (place, weight) in weights.iter().enumerate() {
            let won = winners.iter().filter(|it| **it == place).count();
            assert!((won as f64 / winners.len() as f64 - weight / 20e9).abs() < 0.005);
        }
    }

    #[test]
    fn a_slot_moves_only_to_the_newcomer() {
        let (before, after) = (winners(&[1.0, 3.0]), winners(&[1.0, 3.0, 2.0]));
        assert!(before.iter().zip(after).all(|(old, new)| new == *old || new == 2));
    }

    #[test]
    fn every_build_makes_the_same_choices() {
        let winners = winners(&[1.0, 2.0, 3.0]);
        let digest = winners.iter().fold(0, |digest, place| mix(digest ^ *place as u64));
        assert_eq!((slot_of(b"order-1"), digest), (43475, 10_534_764_946_646_050_986));
    }
}
