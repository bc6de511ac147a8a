//! Results that PowerCenter's reference gives, published test vectors, and functions that undo each other.

use std::io::Write;

use fastrand::Rng;

use crate::expr::Dialect;
use crate::expr::tests::outcome_in;

/// Each case is the argument that takes the place of `?`, and the result.
fn check(call: &str, cases: &[(&str, &str)]) {
    for (argument, expected) in cases {
        let text = call.replace('?', argument);
        assert_eq!(outcome_in(Dialect::PowerCenter, &text), *expected, "{text}");
    }
}

#[test]
fn conversions_give_the_results_of_powercenter() {
    check("TO_DECIMAL(?, 3)", &[("'15.6789'", "15.679"), ("'60.2'", "60.200"), ("'A12.3'", "0.000")]);
    check("TO_DECIMAL(?)", &[("'711A1'", "711"), ("' 7.50'", "7.50"), ("NULL", "NULL")]);
    check("TO_INTEGER(?, TRUE)", &[("'  123.87'", "123"), ("'-15.6789'", "-15"), ("'A12.3'", "0")]);
    check("TO_INTEGER(?)", &[("'-15.6789'", "-16"), ("2147483647", "2147483647"), ("2147483647.5", "rejected")]);
    check("TO_BIGINT(?)", &[("'5000000000'", "5000000000")]);
    check("TO_CHAR(?e0)", &[("-15.62567", "'-15.62567'"), ("236789034569723", "'236789034569723'"), ("0", "'0'")]);
    check("TO_CHAR(?)", &[("1234567890123456e0", "'1.23456789012346e+015'"), ("1e-17", "'1e-017'")]);
    check("TO_CHAR(?)", &[("10842764968208837340e0", "'1.08427649682088e+019'"), ("0.1e0 + 0.2", "'0.3'")]);
    check("IS_NUMBER(?)", &[("'  +100 '", "true"), ("'.6804'", "true"), ("'3.45E-'", "false"), ("''", "false")]);
    check("CONVERT_BASE(?)", &[("2222, 10, 2", "'100010101110'"), ("'zz', 36, 10", "'1295'"), ("0, 10, 2", "'0'")]);
    check("CONVERT_BASE(?)", &[("-1, 10, 2", "rejected"), ("1, 1, 2", "rejected"), ("1, 2, 37", "rejected")]);
}

#[test]
fn numbers_give_the_results_of_powercenter() {
    check("ROUND(?)", &[("12.99, 1", "13.0"), ("15.99, -1", "20"), ("12.99, 0.8", "13.0"), ("-18.8678, 3", "-18.868")]);
    check("ROUND(POWER(?), 9)", &[("3.5, 5.5", "982.594307805"), ("-3.0, 5.5", "729"), ("-3, -6", "0.001371742")]);
    check("ROUND(LN(?), 12)", &[("10", "2.302585092994"), ("125", "4.828313737302"), ("-90", "rejected")]);
    check("ROUND(LOG(?), 12)", &[("15, 1", "0"), (".09, 10", "-0.956244644697"), ("35.78, NULL", "NULL")]);
    check("LOG(?)", &[("-9, 18", "rejected"), ("0, 5", "rejected"), ("1, 5", "rejected"), ("10, -2", "rejected")]);
    check("?(1000)", &[("EXP", "rejected"), ("COSH", "rejected"), ("TANH", "1")]);
    check("ROUND(?, 2)", &[("PMT(0.01, 10, 20000)", "-2111.64"), ("FV(0.0075, 12, -250, -2000, TRUE)", "5337.96")]);
    check("ROUND(?, 2)", &[("PV(0.0075, 12, -500, 20000, 1)", "-12524.43"), ("PMT(0.01, 0, 20000)", "rejected")]);
    check("ROUND(?, 4)", &[("RATE(48, -500, 20000)", "0.0077"), ("RATE(10, -100, 1000)", "0")]);
    check("ROUND(?)", &[("NPER(0.015, -500, -2000, 20000, TRUE)", "9"), ("NPER(0, 1000, -100)", "10")]);
}

#[test]
fn dates_give_the_results_of_powercenter() {
    check("TO_CHAR('1999-12-31 01:02:03', ?)", &[("'J'", "'2451544'"), ("'SSSSS'", "'03723'"), ("'P.M.'", "'AM'")]);
    check("TO_CHAR(?, 'Q D W WW')", &[("'2023-01-07'", "'1 7 1 01'"), ("'2023-12-31'", "'4 1 5 53'")]);
    check("TO_DATE('04/12/98', ?)", &[("'MM/DD/RR'", "1998-04-12 00:00:00"), ("'MM-DD-YY'", "2098-04-12 00:00:00")]);
    check("IS_DATE(?)", &[("'2020120', 'YYYYMMDD'", "false"), ("'02/29/00', 'MM/DD/RR'", "true")]);
    check("ADD_TO_DATE(?, 'MON', 1)", &[("'1998-01-31'", "1998-02-28"), ("'2000-01-29'", "2000-02-29")]);
    check("TRUNC('1997-12-01 03:10:15.135', ?)", &[("'YY'", "1997-01-01 00:00:00"), ("'SS'", "1997-12-01 03:10:15")]);
    check(
        "ROUND(DATE_DIFF(?, 'MM'), 9)",
        &[
            ("'1997-01-01', '1997-03-29 12:00:00'", "-2.919354839"),
            ("'1997-06-03 13:13:46', '1996-08-23 16:20:16'", "9.329016204"),
            ("'2005-02-19', '2004-02-19'", "12"),
            ("'2023-02-01', '2023-01-31'", "0"),
        ],
    );
    check("DATE_DIFF('2023-01-31', '2023-02-01', ?)", &[("'MM'", "0"), ("'YY'", "0")]);
    check(
        "SET_DATE_PART('2024-02-29 10:20:30.123456', ?)",
        &[
            ("'YY', 2000", "2000-02-29 10:20:30.123456"),
            ("'YY', 2023", "rejected"),
            ("'MI', 0", "2024-02-29 10:00:30.123456"),
            ("'MS', 999", "2024-02-29 10:20:30.999456"),
            ("'HH', 24", "rejected"),
            ("'DD', -1", "rejected"),
        ],
    );
    check(
        "MAKE_DATE_TIME(?)",
        &[("0, 1, 1", "rejected"), ("2023, 2, 29", "rejected"), ("2023, 1, 1, 256", "rejected")],
    );
}

#[test]
fn phonetic_codes_are_those_of_powercenter() {
    let soundex = "john:J500 JohnRBCD:J561 A123:A000 MAeiouhwC:M200 AbbpdMN:A135 joh12n:J500 1abc:A120 William:W450 \
        Ashcraft:A261 Tymczak:T522 Pfister:P236";
    let metaphone = "CAR:KR AAR:AR Lamb:LM Box:BKS Facial:FXL Fence:FNS Scene:SN Cool:KL Dodge:TJ David:TFT FOX:FKS \
        Tough:TF Hugh:HF Magic:MJK GUN:KN DHAT:THT Chain:XN Phone:FN Queen:KN Cash:KX Patio:PX Thor:0R Wang:WNK \
        Bobby:BB Zack:SK Knot:NT BBOX:BKS CCOX:KKKS";
    for (function, cases) in [("SOUNDEX", soundex), ("METAPHONE", metaphone)] {
        for (word, code) in cases.split(' ').map(|case| case.split_once(':').unwrap()) {
            check(&format!("{function}('?')"), &[(word, &format!("'{code}'")), ("*12ö", "NULL")]);
        }
    }
}

#[test]
fn bytes_are_encoded_as_other_programs_do() {
    check("ENC_BASE64(?)", &[("''", "''"), ("'f'", "'Zg=='"), ("'fo'", "'Zm8='"), ("'foobar'", "'Zm9vYmFy'")]);
    check("DEC_BASE64(?)", &[("'+/\r\n8=\n'", "fbff"), ("'Zm9vY'", "rejected"), ("'Zg==Zg=='", "rejected")]);
    check("SHA256(?)", &[("''", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855")]);
    check(
        "AES_ENCRYPT('832-17-1672', ?)",
        &[("'832'", "07fb945926849d2b1641e708c85e4390"), ("RPAD('', 17)", "rejected")],
    );
    check("AES_DECRYPT(?, 'wrong')", &[("AES_ENCRYPT('a', 'right')", "rejected"), ("DEC_HEX('00')", "rejected")]);
    check("BINARY_SECTION(DEC_HEX('00010203'), ?)", &[("0, 3", "000102"), ("4, 5", "03"), ("1, 0", "rejected")]);
    check("DECOMPRESS(DEC_HEX(?))", &[("'789c4b4c4a0600024d0127'", "616263"), ("'789c4b4c4a06'", "rejected")]);
    check("DECOMPRESS(DEC_HEX(?))", &[("'789c4b4c4a0600024d0128'", "rejected"), ("''", "rejected")]);
    check("EBCDIC_ISO88591(?)", &[("'ÁÂñ'", "'AB1'"), ("'€'", "rejected")]);
    check("FROM_UTF8(?)", &[("bytes", "rejected")]);
}

#[test]
fn data_that_expands_past_the_limit_rejects_its_row() {
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    zlib.write_all(&vec![0; crate::expr::strings::MAX_BYTES + 1]).unwrap();
    check("DECOMPRESS(DEC_HEX('?'))", &[(&crate::Value::Binary(zlib.finish().unwrap()).to_string(), "rejected")]);
}

#[test]
fn each_function_is_undone_by_its_inverse() {
    let mut rng = Rng::with_seed(1);
    for len in 0..40 {
        let text = format!("'{}'", String::from_iter((0..len).map(|_| rng.char('('..='\u{7FF}'))));
        for call in ["DEC_BASE64(ENC_BASE64(?))", "DEC_HEX(ENC_HEX(?))", "DECOMPRESS(COMPRESS(?))"] {
            check(&format!("FROM_UTF8({call})"), &[(&text, &text)]);
        }
        check("AES_DECRYPT(AES_ENCRYPT(?, s), s)", &[(&text, &text)]);
        let (number, base) = (format!("'{}'", rng.u128(..)), rng.u8(2..=36));
        check(&format!("CONVERT_BASE(CONVERT_BASE(?, 10, {base}), {base}, 10)"), &[(&number, &number)]);

        let (rate, periods, advance) = (rng.f64() * 0.1 - 0.01, rng.u8(2..100), rng.bool());
        let payment = format!("PMT({rate:e}, {periods}, 1000, -50, {advance})");
        for difference in [
            format!("PV({rate:e}, {periods}, ?, -50, {advance}) - 1000"),
            format!("FV({rate:e}, {periods}, ?, 1000, {advance}) + 50"),
            format!("NPER({rate:e}, 1000, ?, -50, {advance}) - {periods}"),
            format!("RATE({periods}, ?, 1000, -50, {advance}) - {rate:e}"),
        ] {
            check(&format!("ABS({difference}) < 1e-6"), &[(&payment, "true")]);
        }
    }
}

#[test]
fn patterns_are_read_as_perl_reads_them() {
    check(
        "REG_REPLACE(?, '_')",
        &[
            (r"'a<b>', '\<|\>'", "'a_b_'"),
            (r"'a[b]', '[][]'", "'a_b_'"),
            (r"'a{b', 'a{'", "'_b'"),
            (r"'a.b axb', '\Qa.b\E'", "'_ axb'"),
            (r"'aab', '(?<x>a)\k{x}'", "'_b'"),
            (r"'aab', '(a)\g-1'", "'_b'"),
            (r"'a b', '\040'", "'a_b'"),
            (r"'ab', '(?x) a  # the first'", "'_b'"),
            (r"'aaab', 'a++a'", "'aaab'"),
            (r"'baac', 'a*'", "'_b__c_'"),
            ("'a\n', 'a$'", "'_\n'"),
            (r"'a', '[z-a]'", "refused"),
        ],
    );
}
