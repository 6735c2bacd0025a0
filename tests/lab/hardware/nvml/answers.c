/* The answers file: sorted lines, read again whenever it has been replaced. */
#include "standin.h"
#include <limits.h>
#include <pthread.h>
#include <sys/stat.h>
#include <time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct timespec loaded;
static char *contents, **keys;
static size_t key_count;

/* The result lasts until this thread's next call. */
const char *format(const char *pattern, ...) {
    static __thread char text[256];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(text, sizeof text, pattern, arguments);
    va_end(arguments);
    return text;
}

const char *sysroot_path(const char *relative) {
    static __thread char path[PATH_MAX];
    const char *root = getenv("GPUCTL_SYSROOT");
    if (!root) {
        fputs("The NVML stand-in needs GPUCTL_SYSROOT.\n", stderr);
        abort();
    }
    snprintf(path, sizeof path, "%s/%s", root, relative);
    return path;
}

/* Cuts each line in two, so that a key's value follows its terminator. */
static void load(FILE *file, size_t size) {
    contents = realloc(contents, size + 1);
    contents[fread(contents, 1, size, file)] = '\0';
    keys = realloc(keys, (size / 3 + 1) * sizeof *keys);
    key_count = 0;
    char *rest = contents;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) keys[key_count++] = strsep(&line, " ");
}

static int is_loaded(const struct stat *status) {
    return status->st_mtim.tv_sec == loaded.tv_sec && status->st_mtim.tv_nsec == loaded.tv_nsec;
}

void reload(void) {
    const char *path = sysroot_path("hardware/answers");
    struct stat status;
    FILE *file;
    pthread_mutex_lock(&lock);
    if (stat(path, &status) == 0 && !is_loaded(&status) && (file = fopen(path, "re"))) {
        fstat(fileno(file), &status);
        load(file, status.st_size);
        loaded = status.st_mtim;
        fclose(file);
    }
    pthread_mutex_unlock(&lock);
}

static int compare(const void *key, const void *entry) { return strcmp(key, *(char *const *)entry); }

/* NULL if there is no such key. The result lasts until this thread's next lookup. */
const char *lookup(Target target, const char *key) {
    static __thread char value[VALUE_SIZE];
    char full[300];
    if (target.gpu == NONE) snprintf(full, sizeof full, "%s", key);
    else if (target.mig == NONE) snprintf(full, sizeof full, "gpu%d.%s", target.gpu, key);
    else snprintf(full, sizeof full, "gpu%d.mig%d.%s", target.gpu, target.mig, key);

    pthread_mutex_lock(&lock);
    char **found = key_count ? bsearch(full, keys, key_count, sizeof *keys, compare) : NULL;
    if (found) snprintf(value, sizeof value, "%s", *found + strlen(*found) + 1);
    pthread_mutex_unlock(&lock);
    return found ? value : NULL;
}

nvmlReturn_t scan(Target target, const char *key, const char *pattern, ...) {
    const char *value = lookup(target, key);
    if (!value) return NVML_ERROR_NOT_SUPPORTED;
    va_list arguments;
    va_start(arguments, pattern);
    int matched = vsscanf(value, pattern, arguments);
    va_end(arguments);
    return matched > 0 ? NVML_SUCCESS : NVML_ERROR_UNKNOWN;
}

nvmlReturn_t copy_text(Target target, const char *key, char *text, unsigned size) {
    REQUIRE(text);
    const char *value = lookup(target, key);
    if (!value) return NVML_ERROR_NOT_SUPPORTED;
    if (strlen(value) >= size) return NVML_ERROR_INSUFFICIENT_SIZE;
    strcpy(text, value);
    return NVML_SUCCESS;
}

/* Walks a value that is a list of numbers. False at its end. */
int next_number(const char **cursor, unsigned long long *number) {
    const char *start = *cursor;
    *number = strtoull(start, (char **)cursor, 10);
    return *cursor != start;
}

double monotonic(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}
