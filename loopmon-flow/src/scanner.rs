//! Reads the words and signs of a flow or a formula.

const DEEPEST_NESTING: usize = 100;

pub struct Mistake {
    pub offset: usize,
    pub message: String,
}

pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
}

impl<'a> Scanner<'a> {
    /// Reads the whole text.
    pub fn read<T>(text: &'a str, parse: impl FnOnce(&mut Self) -> Result<T, Mistake>) -> Result<T, Mistake> {
        let mut scanner = Self { text, at: 0, depth: 0 };
        let parsed = parse(&mut scanner)?;
        if scanner.rest().is_empty() { Ok(parsed) } else { Err(scanner.expected("the end")) }
    }

    fn rest(&self) -> &'a str {
        self.text[self.at..].trim_start()
    }

    /// Of what comes next.
    pub fn offset(&self) -> usize {
        self.text.len() - self.rest().len()
    }

    pub fn sees(&self, sign: &str) -> bool {
        self.rest().starts_with(sign)
    }

    /// Takes the first of these that comes next.
    pub fn takes(&mut self, signs: &[&str]) -> bool {
        signs
            .iter()
            .find(|sign| self.sees(sign))
            .inspect(|sign| self.at = self.offset() + sign.len())
            .is_some()
    }

    pub fn expect(&mut self, sign: &str) -> Result<(), Mistake> {
        if self.takes(&[sign]) { Ok(()) } else { Err(self.expected(&format!("`{sign}`"))) }
    }

    /// Empty if none comes next.
    pub fn next_word(&self) -> &'a str {
        let rest = self.rest();
        let end =
            rest.char_indices().find(|&(at, letter)| !is_in_name(letter) || rest[at..].starts_with("->"));
        &rest[..end.map_or(rest.len(), |(at, _)| at)]
    }

    pub fn word(&mut self) -> Result<&'a str, Mistake> {
        let word =
            Some(self.next_word()).filter(|word| !word.is_empty()).ok_or_else(|| self.expected("a name"))?;
        self.at = self.offset() + word.len();
        Ok(word)
    }

    /// Items between commas, up to and with the closing sign.
    pub fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T, Mistake>,
    ) -> Result<Vec<T>, Mistake> {
        let mut items = Vec::new();
        while !self.takes(&[close]) {
            items.push(item(self)?);
            if !self.takes(&[","]) && !self.sees(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T, Mistake>) -> Result<T, Mistake> {
        if self.depth == DEEPEST_NESTING {
            return Err(Mistake {
                offset: self.offset(),
                message: format!("it is nested more than {DEEPEST_NESTING} deep"),
            });
        }
        self.depth += 1;
        parse(self).inspect(|_| self.depth -= 1)
    }

    pub fn expected(&self, what: &str) -> Mistake {
        let found = match (self.next_word(), self.rest().chars().next()) {
            (_, None) => "the text ends".into(),
            ("", Some(sign)) => format!("found `{sign}`"),
            (word, _) => format!("found `{word}`"),
        };
        Mistake { offset: self.offset(), message: format!("expected {what}, but {found}") }
    }
}

pub fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || "_.:/-".contains(letter)
}
