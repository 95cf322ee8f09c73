/*
 * A histogram of the distances between gaps suggests periods. Each is refined on ever longer
 * distances, the gaps are folded by it, and the fullest phase is tested against chance. A Fourier
 * transform would not do: two trains with one period can look like one train with a third of it.
 */

#include "noise/attribution/train_search.h"

#include <assert.h>
#include <math.h>

#define WIDTH_NS ((double)TRAIN_SEARCH_WIDTH_NS)
#define SHORTEST_PERIOD_NS (5 * WIDTH_NS)
#define LEAST_CYCLES 5

/* The histogram has the distances from each gap to so many later ones. */
#define NEIGHBOURS 32
#define BINS 4096
/* A peak is compared with so many bins on either side. */
#define BACKGROUND_BINS 12
#define PEAKS_TRIED 10

/* A train has a gap in at least this part of its cycles. */
#define LEAST_OCCUPANCY 0.25
/* How unlikely a train must be by chance, as a natural logarithm, beyond the number of tries. */
#define CERTAINTY 12
/* The largest factor between a suggested period and those considered in its place. */
#define LARGEST_MULTIPLE 6

struct search {
	struct train_search_gap *gaps;
	size_t count;
	double span_ns; /* from the first start to the last */
};

struct histogram {
	double bin_ns;
	uint16_t counts[BINS];
};

/* The gaps at one phase of one period, with at most one for each cycle. */
struct fold {
	double period_ns;
	uint16_t members[TRAIN_SEARCH_GAP_LIMIT]; /* indexes of gaps, ascending */
	uint32_t cycles[TRAIN_SEARCH_GAP_LIMIT];  /* of each member */
	size_t count;
};

static double distance_ns(const struct search *search, size_t from, size_t to)
{
	return (double)(search->gaps[to].at_ns - search->gaps[from].at_ns);
}

static void count_distances(const struct search *search, struct histogram *out)
{
	double longest_ns = search->span_ns * MIN((double)NEIGHBOURS / (double)search->count,
						  1.0 / (LEAST_CYCLES - 1));

	*out = (struct histogram){ .bin_ns = MAX(WIDTH_NS / 2, longest_ns / (BINS - 2)) };
	for (size_t from = 0; from < search->count; from++)
		for (size_t to = from + 1; to < MIN(search->count, from + 1 + NEIGHBOURS); to++) {
			double bin = distance_ns(search, from, to) / out->bin_ns;

			if (bin >= BINS)
				break;
			out->counts[(size_t)bin]++;
		}
}

/* The count of two bins, as a peak may lie on the bound between them. */
static double pair_count(const struct histogram *histogram, size_t bin)
{
	return histogram->counts[bin - 1] + histogram->counts[bin];
}

/* Whether the distances at the lower bound of `bin` stand out from those around them. */
static bool is_peak(const struct histogram *histogram, size_t bin)
{
	size_t from = bin - MIN(bin, BACKGROUND_BINS), to = MIN(bin + BACKGROUND_BINS, BINS);
	double peak = pair_count(histogram, bin), around = -peak;

	if (peak < LEAST_CYCLES - 1 || peak <= pair_count(histogram, bin - 1) ||
	    peak < pair_count(histogram, bin + 1))
		return false;
	for (size_t i = from; i < to; i++)
		around += histogram->counts[i];

	double background = 2 * around / (double)(to - from - 2);
	return peak >= background + 4 * sqrt(background);
}

/* The mean of the distances within `tolerance_ns` of `wanted_ns`, or that if there are none. */
static double mean_distance_ns(const struct search *search, double wanted_ns, double tolerance_ns)
{
	double sum_ns = 0, count = 0;
	size_t first = 0;

	for (size_t from = 0; from < search->count; from++) {
		first = MAX(first, from + 1);
		while (first < search->count &&
		       distance_ns(search, from, first) < wanted_ns - tolerance_ns)
			first++;
		for (size_t to = first; to < MIN(search->count, first + NEIGHBOURS); to++) {
			if (distance_ns(search, from, to) > wanted_ns + tolerance_ns)
				break;
			sum_ns += distance_ns(search, from, to);
			count++;
		}
	}
	return count ? sum_ns / count : wanted_ns;
}

/* Each doubling of the distance halves the error, until the phase holds over the whole list. */
static double refine_period_ns(const struct search *search, double period_ns, double error_ns)
{
	for (uint64_t tolerance_ns = (uint64_t)error_ns; tolerance_ns > TRAIN_SEARCH_WIDTH_NS;
	     tolerance_ns /= 2)
		period_ns = mean_distance_ns(search, period_ns, (double)tolerance_ns);
	for (uint64_t cycles = 1; (double)cycles * period_ns < 0.75 * search->span_ns;
	     cycles *= 2) {
		/* Random distances hold the mean back, so it takes a second step. */
		double lag_ns = mean_distance_ns(search, (double)cycles * period_ns, WIDTH_NS);

		period_ns = mean_distance_ns(search, lag_ns, WIDTH_NS * 0.75) / (double)cycles;
	}
	return period_ns;
}

static int compare_phases(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/* The middle of the stretch of phase in which most gaps start. */
static double fullest_phase_ns(const struct search *search, double period_ns)
{
	double phases[2 * TRAIN_SEARCH_GAP_LIMIT], best_ns = 0;
	size_t count = search->count, most = 0;

	for (size_t i = 0; i < count; i++) {
		double cycles = distance_ns(search, 0, i) / period_ns;

		phases[i] = (cycles - floor(cycles)) * period_ns;
	}
	qsort(phases, count, sizeof(*phases), compare_phases);
	/* A stretch may reach into the next cycle. */
	for (size_t i = 0; i < count; i++)
		phases[count + i] = phases[i] + period_ns;
	for (size_t first = 0, end = 0; first < count; first++) {
		while (end < 2 * count && phases[end] - phases[first] <= WIDTH_NS)
			end++;
		if (end - first > most) {
			most = end - first;
			best_ns = (phases[first] + phases[end - 1]) / 2;
		}
	}
	return best_ns;
}

static void fold_gaps(const struct search *search, double period_ns, struct fold *out)
{
	double phase_ns = fullest_phase_ns(search, period_ns);

	out->period_ns = period_ns;
	out->count = 0;
	for (size_t i = 0; i < search->count; i++) {
		double since_ns = distance_ns(search, 0, i) - phase_ns + 2 * period_ns;
		double cycle = round(since_ns / period_ns);

		if (fabs(since_ns - cycle * period_ns) > WIDTH_NS / 2 + 1)
			continue;
		if (out->count && out->cycles[out->count - 1] == (uint32_t)cycle) {
			uint16_t *member = &out->members[out->count - 1];

			if (search->gaps[i].duration_ns > search->gaps[*member].duration_ns)
				*member = (uint16_t)i;
			continue;
		}
		out->members[out->count] = (uint16_t)i;
		out->cycles[out->count++] = (uint32_t)cycle;
	}
}

/*
 * Chernoff's bound on the chance that random gaps fill so many cycles. Any two gaps define a period
 * and a phase, so two members prove nothing, and each pair counts as a try.
 */
static bool stands_out(const struct search *search, const struct fold *fold)
{
	double hits = (double)fold->count - 2;
	double cycles = MAX(search->span_ns / fold->period_ns - 1, hits);
	double chance = 1 - exp(-(double)search->count * WIDTH_NS / search->span_ns);
	double occupancy = hits / cycles;

	if (fold->count < LEAST_CYCLES || occupancy < LEAST_OCCUPANCY || occupancy < 2 * chance)
		return false;

	double surprise = hits * log(occupancy / chance);
	if (hits < cycles)
		surprise += (cycles - hits) * log((1 - occupancy) / (1 - chance));
	return surprise >= 2 * log((double)search->count) + CERTAINTY;
}

/* Whether one of every `multiple` cycles is mostly empty, so that the true period is longer. */
static bool is_uneven(const struct fold *fold, unsigned multiple)
{
	double counts[LARGEST_MULTIPLE] = { 0 }, least = INFINITY, most = 0;

	for (size_t i = 0; i < fold->count; i++)
		counts[fold->cycles[i] % multiple]++;
	FOR_EACH(count, counts, multiple) {
		least = MIN(least, *count);
		most = MAX(most, *count);
	}
	return least < most / 2 && most - least > 2 * sqrt(most + least);
}

/* A multiple of the true period stands out too, but it has only a part of the train's gaps. */
static void shorten_period(const struct search *search, struct fold *fold)
{
	struct fold shorter;

	for (unsigned divisor = LARGEST_MULTIPLE; divisor >= 2; divisor--) {
		if (fold->period_ns / divisor < SHORTEST_PERIOD_NS)
			continue;
		fold_gaps(search, fold->period_ns / divisor, &shorter);
		if ((double)shorter.count >= 0.7 * divisor * (double)fold->count &&
		    stands_out(search, &shorter) && !is_uneven(&shorter, divisor))
			*fold = shorter;
	}
}

static bool try_period(const struct search *search, double period_ns, struct fold *out)
{
	fold_gaps(search, period_ns, out);
	if (!stands_out(search, out))
		return false;
	for (unsigned multiple = 2; multiple <= LARGEST_MULTIPLE; multiple++)
		if (is_uneven(out, multiple)) {
			fold_gaps(search, out->period_ns * multiple, out);
			if (!stands_out(search, out))
				return false;
			multiple = 1; /* the new period is checked in turn */
		}
	shorten_period(search, out);
	return true;
}

/* The shortest period comes first, because its multiples are peaks too. */
static bool find_train(const struct search *search, struct fold *out)
{
	struct histogram histogram;
	int tries = 0;

	count_distances(search, &histogram);
	for (size_t bin = 2; bin < BINS - 1 && tries < PEAKS_TRIED; bin++) {
		double period_ns = (double)bin * histogram.bin_ns;

		if (period_ns < SHORTEST_PERIOD_NS || !is_peak(&histogram, bin))
			continue;
		if (try_period(search, refine_period_ns(search, period_ns, histogram.bin_ns), out))
			return true;
		tries++;
	}
	return false;
}

bool train_search_take(struct train_search_gap *gaps, size_t *count, struct train_search_find *out)
{
	struct search search = { gaps, *count };
	struct fold fold;

	assert(*count <= TRAIN_SEARCH_GAP_LIMIT);
	if (*count < LEAST_CYCLES)
		return false;
	search.span_ns = distance_ns(&search, 0, *count - 1);
	if (search.span_ns < LEAST_CYCLES * SHORTEST_PERIOD_NS || !find_train(&search, &fold))
		return false;

	*out = (struct train_search_find){
		.train = { .period_ns = (uint64_t)llround(fold.period_ns), .count = fold.count },
		.first_ns = gaps[fold.members[0]].at_ns,
		.last_ns = gaps[fold.members[fold.count - 1]].at_ns,
	};
	*count = 0;
	for (size_t i = 0, member = 0; i < search.count; i++) {
		if (member < fold.count && fold.members[member] == i) {
			out->train.total_ns += gaps[i].duration_ns;
			member++;
		} else {
			gaps[(*count)++] = gaps[i];
		}
	}
	return true;
}
