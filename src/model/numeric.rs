//! Decimals of any size, in PostgreSQL's binary format: base-10,000 digits after a header of four words.

const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;
const MINUS_INFINITY: u16 = 0xF000;
const MAX_SCALE: i64 = 0x3FFF;
const MAX_INTEGER_DIGITS: i64 = 131_072;
const POWERS_OF_TEN: [u128; 39] = {
    let (mut powers, mut index) = ([1; 39], 1);
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Numeric<'a>(&'a [u8]);

impl<'a> Numeric<'a> {
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let number = Self(bytes);
        (bytes.len() >= 8 && bytes.len() == 8 + 2 * usize::from(number.word(0))).then_some(number)
    }

    pub(super) fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    fn word(self, index: usize) -> u16 {
        u16::from_be_bytes([self.0[2 * index], self.0[2 * index + 1]])
    }

    fn weight(self) -> i32 {
        self.word(1).cast_signed().into()
    }

    /// The base-10,000 digit that counts `10000^power`.
    fn group(self, power: i32) -> u16 {
        match usize::try_from(self.weight() - power) {
            Ok(index) if index < usize::from(self.word(0)) => self.word(4 + index),
            _ => 0,
        }
    }

    /// Each base-10,000 digit from the highest on, after the power of ten that it counts.
    fn groups(self) -> impl Iterator<Item = (i32, u16)> + use<'a> {
        let (words, top) = (self.0[8..].as_chunks().0, 4 * self.weight());
        (0..).zip(words).map(move |(index, &word)| (top - 4 * index, u16::from_be_bytes(word)))
    }

    /// The decimal digit that counts `10^power`.
    fn digit(self, power: i32) -> u8 {
        (self.group(power.div_euclid(4)) / [1, 10, 100, 1000][power.rem_euclid(4) as usize] % 10) as u8
    }

    pub fn is_nan(self) -> bool {
        self.word(2) == NAN
    }

    pub fn is_infinite(self) -> bool {
        matches!(self.word(2), INFINITY | MINUS_INFINITY)
    }

    pub fn is_negative(self) -> bool {
        matches!(self.word(2), NEGATIVE | MINUS_INFINITY)
    }

    /// Whether its header alone shows it to be finite, and within this precision and scale.
    #[inline]
    pub(super) fn is_plainly_within(self, (precision, scale): (u32, i32)) -> bool {
        matches!(self.word(2), 0 | NEGATIVE)
            && i32::from(self.word(3)) <= scale
            && 4 * (self.weight() + 1) <= precision as i32 - scale
    }

    /// The powers of ten of the highest and the lowest digit that is not zero; `None` for zero.
    pub(super) fn span(self) -> Option<(i32, i32)> {
        let mut filled = self.groups().filter(|&(_, group)| group != 0);
        let high = filled.next()?;
        let low = filled.last().unwrap_or(high);
        let zeros = i32::from(low.1 % 10 == 0) + i32::from(low.1 % 100 == 0) + i32::from(low.1 % 1000 == 0);
        Some((high.0 + high.1.ilog10() as i32, low.0 + zeros))
    }

    /// The number times `10^scale`, when that is a whole number that fits.
    #[inline]
    pub fn scaled(self, scale: i32) -> Option<i128> {
        if self.is_nan() || self.is_infinite() {
            return None;
        }
        let mut total = 0u128;
        for (power, group) in self.groups().filter(|&(_, group)| group != 0) {
            // The processor divides by a constant without a division.
            total = total.checked_add(match power + scale {
                -3 if group % 1000 == 0 => (group / 1000).into(),
                -2 if group % 100 == 0 => (group / 100).into(),
                -1 if group % 10 == 0 => (group / 10).into(),
                shift => POWERS_OF_TEN.get(usize::try_from(shift).ok()?)?.checked_mul(group.into())?,
            })?;
        }
        i128::try_from(total).ok().map(|total| if self.is_negative() { -total } else { total })
    }

    /// Writes the number as PostgreSQL does, with its trailing zeros.
    pub fn write_text(self, out: &mut String) {
        self.write_with_scale(self.word(3).into(), out);
    }

    /// Writes the number without trailing zeros, so that equal numbers read alike.
    pub fn write_trimmed(self, out: &mut String) {
        self.write_with_scale(self.span().map_or(0, |(_, lowest)| (-lowest).max(0)), out);
    }

    fn write_with_scale(self, scale: i32, out: &mut String) {
        if self.is_nan() {
            return out.push_str("NaN");
        }
        if self.is_negative() {
            out.push('-');
        }
        if self.is_infinite() {
            return out.push_str("Infinity");
        }
        let top = self.weight().max(0) * 4 + 3;
        let highest = (1..=top).rev().find(|&power| self.digit(power) != 0).unwrap_or(0);
        for power in (-scale..=highest).rev() {
            if power == -1 {
                out.push('.');
            }
            out.push(char::from(b'0' + self.digit(power)));
        }
    }

    /// Writes the number rounded half away from zero to `scale` digits, as digits and an exponent.
    pub(super) fn write_rounded(self, scale: i32, out: &mut String) {
        let highest = self.span().map_or(0, |(highest, _)| highest).max(-scale) + 1;
        let mut digits: Vec<u8> = (-scale..=highest).rev().map(|power| self.digit(power)).collect();
        if self.digit(-scale - 1) >= 5 {
            for digit in digits.iter_mut().rev() {
                *digit = (*digit + 1) % 10;
                if *digit != 0 {
                    break;
                }
            }
        }
        if self.is_negative() {
            out.push('-');
        }
        out.extend(digits.iter().map(|digit| char::from(b'0' + digit)));
        out.push('e');
        out.push_str(itoa::Buffer::new().format(-scale));
    }

    /// Appends the binary form of a decimal such as `-12.50`, `1e-7` or `NaN`; `None` if it is not one.
    pub(super) fn encode_text(text: &str, out: &mut Vec<u8>) -> Option<()> {
        let (negative, unsigned) = match text.strip_prefix('-') {
            Some(rest) => (true, rest),
            None => (false, text.strip_prefix('+').unwrap_or(text)),
        };
        let mut header = |words: [u16; 4]| words.iter().for_each(|word| out.extend_from_slice(&word.to_be_bytes()));
        if unsigned.eq_ignore_ascii_case("nan") {
            header([0, 0, NAN, 0]);
            return Some(());
        }
        if unsigned.eq_ignore_ascii_case("infinity") || unsigned.eq_ignore_ascii_case("inf") {
            header([0, 0, if negative { MINUS_INFINITY } else { INFINITY }, 0]);
            return Some(());
        }
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i32>().ok()?)),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        let count = (whole.len() + fraction.len()) as i64;
        let scale = (fraction.len() as i64 - exponent).max(0);
        let top = whole.len() as i64 + exponent - 1;
        if count == 0 || !digits().all(|b| b.is_ascii_digit()) || scale > MAX_SCALE || top >= MAX_INTEGER_DIGITS {
            return None;
        }
        let Some(leading) = digits().position(|b| b != b'0') else {
            header([0, 0, 0, scale as u16]);
            return Some(());
        };
        let trailing = digits().rev().position(|b| b != b'0')?;
        let (high, low) = ((top - leading as i64).div_euclid(4), (top + 1 - count + trailing as i64).div_euclid(4));
        let sign = if negative { NEGATIVE } else { 0 };
        header([u16::try_from(high - low + 1).ok()?, i16::try_from(high).ok()?.cast_unsigned(), sign, scale as u16]);
        let digit = |power: i64| {
            let index = usize::try_from(top - power).ok()?;
            let byte = whole.as_bytes().get(index).or_else(|| fraction.as_bytes().get(index - whole.len()))?;
            Some(u16::from(byte - b'0'))
        };
        for group in (low..=high).rev() {
            let word = (0..4).rev().fold(0, |word, place| word * 10 + digit(group * 4 + place).unwrap_or(0));
            out.extend_from_slice(&word.to_be_bytes());
        }
        Some(())
    }
}
