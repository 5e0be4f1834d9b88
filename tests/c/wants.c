// Looks for the library that the first argument names, and exits with the second if there is none.
#include <dlfcn.h>
#include <stdlib.h>

int main(int count, char **words) {
    return count > 2 && !dlopen(words[1], RTLD_NOW) ? atoi(words[2]) : 0;
}
