// Waits inside a member of a template, called from a lambda. See parked.c.
#include <cstdio>
#include <utility>
#include <unistd.h>

namespace book {
volatile long after;

template <typename Key> struct Side {
	__attribute__((noipa)) void insert(std::pair<Key, long>)
	{
		char line[8];

		after = read(0, line, 5);
		printf("%d %d\n", getpid(), gettid());
		fflush(stdout);
		after = read(0, line, 1);
	}
};
}

int main()
{
	[](int key) __attribute__((noipa)) {
		book::Side<int>().insert({ key, 1 });
		book::after = 0;
	}(1);
	return 0;
}
