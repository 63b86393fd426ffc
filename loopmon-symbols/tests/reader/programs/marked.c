#include <loopmon.h>

volatile long sink;

__attribute__((noipa)) void before(void) { sink++; }
__attribute__((noipa)) void inside(void) { sink++; }
__attribute__((noipa)) void after(void) { sink++; }
__attribute__((noipa, cold)) void rarely(void) { sink++; }

int main(int count, char **words) {
    before();
    {
        LOOPMON_CALL("request");
        for (int i = 0; i != count; i++) {
            LOOPMON_IV(i, !=, count);
            if (!words[i]) rarely();
            inside();
        }
    }
    after();
    return 0;
}
