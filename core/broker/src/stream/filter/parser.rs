//! Builds the tree of an SQL filter, with a function for each level of precedence.

use super::expression::{Comparison, Datum, Expression};
use super::lexer::Token;
use super::pattern::Pattern;

type Parsed<T = Expression> = Result<T, String>;

const COMPARISONS: [(&str, Comparison); 7] = [
    ("=", Comparison::Equal),
    ("<>", Comparison::NotEqual),
    ("!=", Comparison::NotEqual),
    ("<", Comparison::Less),
    ("<=", Comparison::LessOrEqual),
    (">", Comparison::Greater),
    (">=", Comparison::GreaterOrEqual),
];

struct Parser<'a>(&'a [Token]);

pub(super) fn parse(tokens: &[Token]) -> Parsed {
    let mut parser = Parser(tokens);
    let expression = parser.disjunction()?;
    if parser.0.is_empty() { Ok(expression) } else { Err(parser.expected("the end")) }
}

impl<'a> Parser<'a> {
    fn disjunction(&mut self) -> Parsed {
        let mut left = self.conjunction()?;
        while self.take("OR") {
            left = Expression::Or([left, self.conjunction()?].into());
        }
        Ok(left)
    }

    fn conjunction(&mut self) -> Parsed {
        let mut left = self.negation()?;
        while self.take("AND") {
            left = Expression::And([left, self.negation()?].into());
        }
        Ok(left)
    }

    fn negation(&mut self) -> Parsed {
        if self.take("NOT") { Ok(Expression::Not(self.negation()?.into())) } else { self.test() }
    }

    fn test(&mut self) -> Parsed {
        let left = self.sum()?;
        if let Some((_, comparison)) = COMPARISONS.into_iter().find(|(word, _)| self.take(word)) {
            return Ok(Expression::Compare(comparison, [left, self.sum()?].into()));
        }
        let (is_null_test, is_negated) = (self.take("IS"), self.take("NOT"));
        let test = if is_null_test {
            self.expect("NULL")?;
            Expression::IsNull(left.into())
        } else if self.take("LIKE") {
            Expression::Like(left.into(), self.pattern()?)
        } else if self.take("IN") {
            Expression::In(left.into(), self.list()?)
        } else if is_negated {
            return Err(self.expected("LIKE or IN"));
        } else {
            left
        };
        Ok(if is_negated { Expression::Not(test.into()) } else { test })
    }

    fn pattern(&mut self) -> Parsed<Pattern> {
        let pattern = self.text()?;
        let escape = if self.take("ESCAPE") { Some(self.text()?.parse()) } else { None };
        Pattern::parse(pattern, escape.transpose().map_err(|_| "ESCAPE takes one character")?)
    }

    fn list(&mut self) -> Parsed<Vec<Expression>> {
        self.expect("(")?;
        let mut list = vec![self.sum()?];
        while self.take(",") {
            list.push(self.sum()?);
        }
        self.expect(")").map(|()| list)
    }

    fn sum(&mut self) -> Parsed {
        let mut left = self.product()?;
        while let Some(operator) = self.take_operator("+-") {
            left = Expression::Calculate(operator, [left, self.product()?].into());
        }
        Ok(left)
    }

    fn product(&mut self) -> Parsed {
        let mut left = self.signed()?;
        while let Some(operator) = self.take_operator("*/%") {
            left = Expression::Calculate(operator, [left, self.signed()?].into());
        }
        Ok(left)
    }

    fn signed(&mut self) -> Parsed {
        let Some(sign) = self.take_operator("+-") else { return self.primary() };
        Ok(Expression::Calculate(
            sign,
            [Expression::Literal(Datum::Integer(0)), self.primary()?].into(),
        ))
    }

    fn primary(&mut self) -> Parsed {
        if self.take("(") {
            let inner = self.disjunction()?;
            return self.expect(")").map(|()| inner);
        } else if self.take("UTC") {
            return self.expect("(").and_then(|()| self.expect(")")).map(|()| Expression::Now);
        }
        let expression = match self.0.first() {
            Some(Token::Text(text)) => {
                Expression::Literal(Datum::Bytes(text.clone().into_bytes().into()))
            }
            Some(Token::Literal(datum)) => Expression::Literal(datum.clone()),
            Some(Token::Field(field)) => Expression::Field(field.clone()),
            _ => return Err(self.expected("a value")),
        };
        self.0 = &self.0[1..];
        Ok(expression)
    }

    fn text(&mut self) -> Parsed<&'a str> {
        let [Token::Text(text), rest @ ..] = self.0 else { return Err(self.expected("a string")) };
        self.0 = rest;
        Ok(text)
    }

    fn take(&mut self, word: &str) -> bool {
        let is_next = matches!(self.0, [Token::Word(next), ..] if *next == word);
        self.0 = &self.0[usize::from(is_next)..];
        is_next
    }

    fn take_operator(&mut self, operators: &str) -> Option<char> {
        operators.chars().find(|operator| self.take(operator.encode_utf8(&mut [0; 4])))
    }

    fn expect(&mut self, word: &str) -> Parsed<()> {
        if self.take(word) { Ok(()) } else { Err(self.expected(word)) }
    }

    fn expected(&self, what: &str) -> String {
        format!("expected {what}, {} tokens before the end", self.0.len())
    }
}
