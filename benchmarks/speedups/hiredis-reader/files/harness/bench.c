#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "hiredis.h"

static char values[4000 * 208 + 1], lines[16 * 2003 + 1];

static void parse(const char *input, size_t len, int expected) {
    redisReader *reader = redisReaderCreate();
    void *reply;
    redisReaderFeed(reader, input, len);
    while (redisReaderGetReply(reader, &reply) == REDIS_OK && reply != NULL) {
        freeReplyObject(reply);
        expected--;
    }
    redisReaderFree(reader);
    if (expected != 0) exit(1);
}

int main(void) {
    for (int i = 0; i < 4000; i++) sprintf(values + i * 208, "$200\r\n%0200d\r\n", i);
    for (int i = 0; i < 16; i++) sprintf(lines + i * 2003, "+%02000d\r\n", i);

    clock_t start = clock();
    for (int i = 0; i < 7; i++) {
        parse(values, sizeof(values) - 1, 4000);
    }
    for (int i = 0; i < 2100; i++) {
        parse(lines, sizeof(lines) - 1, 16);
    }
    printf("time: %.1f ms\n", (clock() - start) * 1000.0 / CLOCKS_PER_SEC);
    return 0;
}
