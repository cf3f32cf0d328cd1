/* Scattered reads and writes in 16 MB. UNITS says how much. */
#include <stdio.h>
#include <string.h>
#include <time.h>

#define SIZE (1u << 22)
static unsigned table[SIZE];

static double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

int main(void) {
    memset(table, 1, sizeof table);
    double start = now_ms();
    unsigned state = 1;
    for (long step = 0; step < UNITS * 16000L; step++) {
        state = state * 1664525u + 1013904223u;
        table[state >> 10] += state;
    }
    printf("time_ms: %.3f\n", now_ms() - start);
    return table[7] == 0;
}
