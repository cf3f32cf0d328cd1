#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "hiredis.h"

static const char *fields[] = {"HMGET", "user:1", "name", "email", "city", "phone",
                               "age", "plan", "created", "seen", "role", "team"};

int main(void) {
    char *cmd;

    clock_t start = clock();
    for (int i = 0; i < 28000; i++) {
        redisFormatCommand(&cmd, "INCR analytics:production:europe-west:storefront:checkout:"
                                 "payment-methods:completed-orders:by-customer:%s", "ann");
        free(cmd);
    }
    for (int i = 0; i < 39000; i++) {
        redisFormatCommandArgv(&cmd, 12, fields, NULL);
        free(cmd);
    }
    for (int i = 0; i < 31000; i++) {
        long long n = i;
        redisFormatCommand(&cmd, "GET %lld:%lld:%lld:%lld:%lld:%lld", n, n + 1, n * 3, n / 2,
                           n % 60, n % 24);
        free(cmd);
    }
    printf("time: %.1f ms\n", (clock() - start) * 1000.0 / CLOCKS_PER_SEC);
    return 0;
}
