/* Tokens: their kinds, values and places. */
#include "tests/unit/tir.h"

#include "frontend/tile/lexer.h"

static Lexer lexer_of(Arena *arena, const char *text)
{
    Diagnostics diagnostics = {.arena = arena};
    const Source *source = source_create(arena, &diagnostics, "test.tile", text, strlen(text));
    assert_non_null(source);
    return (Lexer){arena, source, .line = 1};
}

static Token only_token(Arena *arena, const char *text, TokenKind kind)
{
    Lexer lexer = lexer_of(arena, text);
    Token token = lexer_next(&lexer);
    assert_int_equal(token.kind, kind);
    assert_int_equal(lexer_next(&lexer).kind, TOKEN_END);
    return token;
}

/* The text with a space between its tokens. */
static const char *spaced(Arena *arena, const char *text)
{
    Lexer lexer = lexer_of(arena, text);
    Text out = {.arena = arena};
    for (Token token = lexer_next(&lexer); token.kind != TOKEN_END; token = lexer_next(&lexer))
        text_format(&out, "%s%s", out.length ? " " : "", span_excerpt(arena, token.span));
    return text_string(&out);
}

static void each_spelling_gives_its_token(void **state)
{
    for (TokenKind kind = TOKEN_IMPORT; kind <= TOKEN_AT; kind++) {
        if (kind != TOKEN_UPDATE)
            only_token(*state, token_info[kind].spelling, kind);
    }
    for (TokenKind kind = TOKEN_BAR; kind <= TOKEN_PERCENT; kind++) {
        const char *text = arena_format(*state, "%s=", token_info[kind].spelling);
        assert_int_equal(only_token(*state, text, TOKEN_UPDATE).update, kind);
    }
    assert_string_equal(only_token(*state, "inout", TOKEN_NAME).text, "inout");
}

static void the_longest_token_wins(void **state)
{
    assert_string_equal(spaced(*state, "0..N"), "0 .. N");
    assert_string_equal(spaced(*state, "1..2.5"), "1 .. 2.5");
    assert_string_equal(spaced(*state, "x[i+:8].T"), "x [ i +: 8 ] . T");
    assert_string_equal(spaced(*state, "0x1e+3-1e+3"), "0x1e + 3 - 1e+3");
    assert_string_equal(spaced(*state, "a>>=b&&&c/***/d/*/*/e//f"), "a >>= b && & c d e");
}

static void numbers_have_their_values(void **state)
{
    assert_int_equal(only_token(*state, "1_000", TOKEN_INTEGER).integer, 1000);
    assert_int_equal(only_token(*state, "010", TOKEN_INTEGER).integer, 10);
    assert_int_equal(only_token(*state, "0xFfff_ffff_ffff_ffff", TOKEN_INTEGER).integer, UINT64_MAX);
    assert_true(only_token(*state, "1_2.5e-1", TOKEN_FLOAT).real == 1.25);
    assert_true(only_token(*state, "0.1", TOKEN_FLOAT).real == 0.1);
    assert_true(only_token(*state, "1E-99999999999999999999", TOKEN_FLOAT).real == 0);

    const char *faulty[] = {"0x1_0000_0000_0000_0000", "0x", "12ab", "1e", "1.", ".5", "1e309"};
    for (int i = 0; i < LENGTH(faulty); i++)
        only_token(*state, faulty[i], TOKEN_INVALID);
}

static void strings_take_the_escapes_of_c(void **state)
{
    assert_string_equal(only_token(*state, "\"\"", TOKEN_STRING).text, "");
    assert_string_equal(only_token(*state, "\"a\\n\\\"\\\\\\1014\\x41//\"", TOKEN_STRING).text, "a\n\"\\A4A//");
    assert_string_equal(only_token(*state, "\"\\u00e9\\u20ac\\U0001F642é\"", TOKEN_STRING).text, "é€🙂é");

    const char *faulty[] = {"\"\\0\"", "\"\\q\"", "\"\\x\"", "\"\\x100\"", "\"\\u12\"", "\"\\ud800\"", "\"a\\\""};
    for (int i = 0; i < LENGTH(faulty); i++)
        only_token(*state, faulty[i], TOKEN_INVALID);
}

static void every_kind_of_line_end_counts_once(void **state)
{
    Lexer lexer = lexer_of(*state, "\xef\xbb\xbfx\r\ny // é\rz\n\n/* \r\n é */ w");
    const int places[][2] = {{1, 1}, {2, 1}, {3, 1}, {6, 7}, {6, 8}, {6, 8}};
    for (int i = 0; i < LENGTH(places); i++) {
        Span span = lexer_next(&lexer).span;
        assert_int_equal(span.line, places[i][0]);
        assert_int_equal(span_column(span), places[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(each_spelling_gives_its_token),      ARENA_TEST(the_longest_token_wins),
        ARENA_TEST(numbers_have_their_values),          ARENA_TEST(strings_take_the_escapes_of_c),
        ARENA_TEST(every_kind_of_line_end_counts_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
