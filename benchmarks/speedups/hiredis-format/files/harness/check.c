/* Runs those of the package's tests that need no server and no network. */
#define main all_tests
#include "test.c"
#undef main

int main(void) {
    test_format_commands();
    test_reply_reader();
    test_free_null();
    return fails != 0;
}
