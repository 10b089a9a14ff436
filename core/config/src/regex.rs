//! Users' regular expressions, which they wrote for RabbitMQ's PCRE.

use fancy_regex::Regex;

/// Compiles a pattern of a permission or a policy, or says why it is none.
pub fn compile_regex(pattern: &str) -> Result<Regex, String> {
    Regex::new(&from_pcre(pattern)).map_err(|error| error.to_string())
}

/// Escapes what is literal to PCRE and special or wrong here: text in `\Q…\E`, and within a class
/// `[`, `&`, `~` and a `-` that makes no range.
fn from_pcre(pattern: &str) -> String {
    let starts_set = |text: &str| {
        matches!(text.as_bytes(), [b'\\', b'w' | b'W' | b'd' | b'D' | b's' | b'S', ..])
    };
    let (mut out, mut rest, mut in_class, mut follows_set) = (String::new(), pattern, false, false);
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let len = match first {
            '\\' if after.starts_with('Q') => {
                let quoted;
                (quoted, rest) = after[1..].split_once("\\E").unwrap_or((&after[1..], ""));
                out += &fancy_regex::escape(quoted);
                continue;
            }
            '\\' => 1 + after.chars().next().map_or(0, char::len_utf8),
            '[' if !in_class => {
                in_class = true;
                ["[^]", "[]", "["].iter().find(|it| rest.starts_with(**it)).map_or(1, |it| it.len())
            }
            '[' if after.starts_with(':')
                && let Some(end) = rest.find(":]") =>
            {
                end + 2
            }
            '[' | '&' | '~' | '-'
                if in_class && (first != '-' || follows_set || starts_set(after)) =>
            {
                out.push('\\');
                1
            }
            _ => {
                in_class &= first != ']';
                first.len_utf8()
            }
        };
        follows_set = starts_set(rest);
        out += &rest[..len];
        rest = &rest[len..];
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_mean_to_pcre() {
        for (pattern, matching, other) in [
            (r"^[\w-.]+$", "a-b.c", "a/b"),
            (r"^[.-\d]+$", ".-1", "/"),
            (r"^\Qa.b\E$", "a.b", "axb"),
            (r"^[[]x", "[x", "x"),
            (r"^[]a&&b]$", "&", "c"),
            (r"^[[:digit:]a-c]+-é$", "1b-é", "1d-é"),
        ] {
            let regex = compile_regex(pattern).unwrap();
            assert!(
                regex.is_match(matching).unwrap() && !regex.is_match(other).unwrap(),
                "{pattern}"
            );
        }
        assert!(["(", "[a", "\\"].iter().all(|pattern| compile_regex(pattern).is_err()));
    }
}
