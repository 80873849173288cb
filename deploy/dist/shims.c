// What the tarball's static libzmq gets in place of libraries that are left out.
// That avoids their licences, and Debian has no static Kerberos.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// scripts/dist.sh makes each symbol of Kerberos, PGM and NORM an alias of this.
static void absent(void) {
  fputs("baton: this build of libzmq has no GSSAPI, PGM or NORM\n", stderr);
  abort();
}

// libzmq calls these two for every context.
bool pgm_init(void *error) { return true; }
bool pgm_shutdown(void) { return true; }

// This is all that it needs of libbsd, which would also replace some of glibc.
size_t strlcpy(char *to, const char *from, size_t size) { return snprintf(to, size, "%s", from); }

// For this alone, libstdc++ would need glibc 2.36, which Ubuntu 22.04 and RHEL 9 lack.
unsigned arc4random(void) {
  unsigned value;
  if (getentropy(&value, sizeof value) != 0) abort();
  return value;
}
