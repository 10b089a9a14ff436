//! Finds the topics that a filter matches in an ordered map, leaping over those that it cannot.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

use warren_message::topic::matches;

/// Visits the matches among about `limit` topics, starting at `from`. Returns where to go on.
pub(super) fn search(
    topics: &BTreeMap<Box<[u8]>, u64>,
    filter: &[u8],
    from: &[u8],
    limit: usize,
    mut visit: impl FnMut(u64),
) -> Option<Vec<u8>> {
    let starting_at = |from: &[u8]| topics.range::<[u8], _>((Included(from), Unbounded));
    let mut rest = starting_at(from);
    for _ in 0..limit {
        let (topic, seq) = rest.next()?;
        if matches(filter, topic) {
            visit(*seq);
        } else if let Some((start, literal)) = first_difference(filter, topic) {
            rest = starting_at(&next_candidate(topic, start, literal)?);
        } else if !filter.iter().any(|byte| matches!(byte, b'+' | b'#')) && **topic > *filter {
            return None;
        }
    }
    rest.next().map(|(topic, _)| topic.to_vec())
}

/// The first literal level of the filter that the topic has another word for, and where that starts.
fn first_difference<'a>(filter: &'a [u8], topic: &[u8]) -> Option<(usize, &'a [u8])> {
    let mut start = 0;
    for (wanted, word) in filter.split(|it| *it == b'/').zip(topic.split(|it| *it == b'/')) {
        if wanted != word && !matches!(wanted, b"+" | b"#") {
            return Some((start, wanted));
        }
        start += word.len() + 1;
    }
    None
}

/// The least name after `topic` that could match, unless there is none.
fn next_candidate(topic: &[u8], start: usize, literal: &[u8]) -> Option<Vec<u8>> {
    let parent = &topic[..start];
    let past_the_parent = parent.split_last().map(|(slash, name)| [name, &[slash + 1]].concat());
    let candidates = [[parent, literal].concat(), [parent, literal, b"/"].concat()];
    candidates.into_iter().find(|it| **it > *topic).or(past_the_parent)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(words: &[&str]) -> Vec<String> {
        let mut all: Vec<String> = words.iter().map(|word| (*word).into()).collect();
        for _ in 0..2 {
            let longer =
                all.iter().flat_map(|it| words.iter().map(move |word| format!("{it}/{word}")));
            all.extend(longer.collect::<Vec<_>>());
        }
        all
    }

    #[test]
    fn leaping_finds_just_what_trying_every_topic_does() {
        let topics = names(&["", "$s", "a", "a.", "a0", "b"]).into_iter().map(String::into_bytes);
        let topics: BTreeMap<Box<[u8]>, u64> = topics.map(Into::into).zip(0..).collect();
        for filter in names(&["", "$s", "a", "a0", "+", "#"]) {
            let (filter, mut found, mut from) = (filter.as_bytes(), Vec::new(), Some(Vec::new()));
            if filter.split_last().is_some_and(|(_, rest)| rest.contains(&b'#')) {
                continue;
            }
            while let Some(start) = from {
                from = search(&topics, filter, &start, 7, |seq| found.push(seq));
            }
            let expected = topics.iter().filter(|(topic, _)| matches(filter, topic));
            assert_eq!(found, expected.map(|(_, seq)| *seq).collect::<Vec<_>>(), "{filter:?}");
        }
    }

    #[test]
    fn a_narrow_filter_looks_at_few_of_many_topics() {
        let name = |n| format!("site{}/device{n}/state", n % 3).into_bytes().into();
        let topics = (0..30_000).map(|n| (name(n), n)).collect();
        let mut found = Vec::new();
        assert_eq!(search(&topics, b"+/device77/#", b"", 20, |seq| found.push(seq)), None);
        assert_eq!(found, [77]);
    }
}
