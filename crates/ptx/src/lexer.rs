//! Tokens, and a cursor over them that counts lines.

use logos::Logos;

use crate::Error;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\f\u{feff}]+")]
pub(crate) enum Token {
    /// A name with everything that is joined to it by dots: an opcode and its modifiers, or `%tid.x`.
    #[regex(r"[a-zA-Z_$%][a-zA-Z0-9_$]*(\.[a-zA-Z0-9_]+(::[a-zA-Z0-9_]+)*)*")]
    Word,
    #[regex(r"\.[a-zA-Z_][a-zA-Z0-9_]*(::[a-zA-Z0-9_]+)*")]
    Directive,
    #[regex(r"(0[xX][0-9a-fA-F]+|0[bB][01]+|[0-9]+)U?")]
    Integer,
    #[regex(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}")]
    HexFloat,
    #[regex(r"([0-9]+\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+")]
    Real,
    #[regex(r#""([^"\\\n]|\\.)*""#)]
    Text,
    #[regex(r"<<|>>|<=|>=|==|!=|&&|\|\||[-+*/~!&|^<>=?:;,@(){}\[\]]")]
    Mark,
    #[token("\n")]
    Newline,
    #[token("//")]
    #[token("#")]
    LineComment,
    #[token("/*")]
    BlockComment,
    End,
}

#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    lexer: logos::Lexer<'a, Token>,
    pub(crate) token: Token,
    pub(crate) text: &'a str,
    pub(crate) line: u32,
    /// Between the comments that LLVM puts around inline assembly.
    pub(crate) is_in_inline_asm: bool,
}

impl<'a> Cursor<'a> {
    /// Starts at a byte offset that is on the given line.
    pub(crate) fn new(source: &'a str, offset: usize, line: u32) -> Result<Self, Error> {
        let mut cursor =
            Self { lexer: Token::lexer(source), token: Token::End, text: "", line, is_in_inline_asm: false };
        cursor.lexer.bump(offset);
        cursor.advance()?;
        Ok(cursor)
    }

    /// Moves on, and returns the text of the token that it leaves.
    pub(crate) fn advance(&mut self) -> Result<&'a str, Error> {
        let left = self.text;
        loop {
            match self.lexer.next() {
                None => (self.token, self.text) = (Token::End, ""),
                Some(Ok(Token::Newline)) => {
                    self.line = self.line.saturating_add(1);
                    continue;
                }
                Some(Ok(Token::LineComment)) => {
                    let rest = self.lexer.remainder();
                    self.skip_comment(rest.find('\n').unwrap_or(rest.len()))?;
                    continue;
                }
                Some(Ok(Token::BlockComment)) => {
                    let end = self.lexer.remainder().find("*/").ok_or_else(|| self.error("this comment never ends"))?;
                    self.skip_comment(end + 2)?;
                    continue;
                }
                Some(Ok(token)) => (self.token, self.text) = (token, self.lexer.slice()),
                Some(Err(())) => return Err(self.error(format!("unexpected character {:?}", self.lexer.slice()))),
            }
            return Ok(left);
        }
    }

    fn skip_comment(&mut self, length: usize) -> Result<(), Error> {
        let comment = &self.lexer.remainder()[..length];
        if !comment.is_ascii() {
            return Err(self.error("the driver refuses PTX with characters outside ASCII, even in a comment"));
        }
        match comment.trim_ascii() {
            "begin inline asm" => self.is_in_inline_asm = true,
            "end inline asm" => self.is_in_inline_asm = false,
            _ => {}
        }
        self.line = self.line.saturating_add(comment.bytes().filter(|&byte| byte == b'\n').count() as u32);
        self.lexer.bump(length);
        Ok(())
    }

    /// The byte offset of the current token.
    pub(crate) fn offset(&self) -> usize {
        self.lexer.span().start
    }

    pub(crate) fn source(&self) -> &'a str {
        self.lexer.source()
    }

    /// The text of the token after the current one.
    pub(crate) fn peek(&self) -> &'a str {
        let mut ahead = self.clone();
        ahead.advance().map_or("", |_| ahead.text)
    }

    pub(crate) fn at(&self, text: &str) -> bool {
        self.text == text
    }

    pub(crate) fn eat(&mut self, text: &str) -> Result<bool, Error> {
        let found = self.at(text);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    pub(crate) fn expect(&mut self, text: &str) -> Result<(), Error> {
        if self.eat(text)? { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub(crate) fn take(&mut self, token: Token, what: &str) -> Result<&'a str, Error> {
        if self.token == token { self.advance() } else { Err(self.expected(what)) }
    }

    /// Moves past the next `mark`.
    pub(crate) fn skip_through(&mut self, mark: &str) -> Result<(), Error> {
        while !self.at(mark) && self.token != Token::End {
            self.advance()?;
        }
        self.expect(mark)
    }

    pub(crate) fn expected(&self, what: &str) -> Error {
        match self.token {
            Token::End => self.error(format!("expected {what}, but the text ends")),
            _ => self.error(format!("expected {what}, found `{:.80}`", self.text)),
        }
    }

    pub(crate) fn error(&self, message: impl Into<String>) -> Error {
        Error::new(self.line, message)
    }
}
