// Some of a design's terms, as a design of their own.
#pragma once

#include "fastlogit/data/design.hpp"

namespace fastlogit {

class Subset {
 public:
  // `kept` rises, and begins with the intercept.
  Subset(const Design& source, const Scaling& whole, std::vector<Index> kept)
      : terms(std::move(kept)), scaling{whole.centre(terms), whole.scale(terms)} {
    const Index first = source.dense_terms();
    const Index dense = std::lower_bound(terms.begin(), terms.end(), first) - terms.begin();
    design.rows = source.rows;
    design.sparse_terms = Index(terms.size()) - dense;
    keep_dense(source, dense);
    if (!design.sparse_terms) return;
    std::vector<std::int32_t> place(source.sparse_terms, -1);
    for (Index k = 0; k < design.sparse_terms; ++k) place[terms[dense + k] - first] = int(k);
    source.csr.starts ? keep_entries(source, place) : keep_levels(source, place);
  }

  Subset(const Subset&) = delete;

  const std::vector<Index> terms;
  const Scaling scaling;
  Design design;

 private:
  // A column across long rows is slow to read, so it is copied.
  void keep_dense(const Design& source, Index dense) {
    if (dense == source.dense_terms()) {
      design.matrix = source.matrix, design.columns = source.columns;
      return;
    }
    const Index copied =
        std::lower_bound(terms.begin(), terms.end(), source.first_column()) - terms.begin() - 1;
    copy_.resize(round_up(source.rows, 8), copied);
    for (Index first = 0; first < source.rows; first += 64)
      for (Index j = 0; j < copied; ++j)
        source.dense_column(terms[1 + j])
            .copy({first, std::min<Index>(64, source.rows - first)}, &copy_(first, j));
    for (Index j = 0; j + 1 < dense; ++j)
      design.columns.push_back(j < copied ? Column{copy_.col(j).data()}
                                          : source.dense_column(terms[1 + j]));
  }

  void keep_entries(const Design& source, const std::vector<std::int32_t>& place) {
    const Csr& csr = source.csr;
    starts_.reserve(source.rows + 1);
    starts_.push_back(0);
    for (Index i = 0; i < source.rows; ++i) {
      for (Index e = csr.starts[i]; e < csr.starts[i + 1]; ++e)
        if (const std::int32_t term = place[csr.terms[e]]; term >= 0)
          terms_.push_back(term), values_.push_back(csr.values[e]);
      starts_.push_back(Index(terms_.size()));
    }
    design.csr = {starts_.data(), terms_.data(), values_.data()};
  }

  // A level whose term is left out gets the value zero.
  void keep_levels(const Design& source, const std::vector<std::int32_t>& place) {
    for (const Factor& factor : source.factors) {
      for (Index code = 0; code < factor.levels; ++code) {
        const std::int32_t term = place[factor.terms[code]];
        terms_.push_back(std::max(term, 0));
        values_.push_back(term < 0 ? 0 : factor.values[code]);
      }
    }
    Index first = 0;
    for (Factor factor : source.factors) {
      factor.terms = terms_.data() + first, factor.values = values_.data() + first;
      design.factors.push_back(factor);
      first += factor.levels;
    }
  }

  Matrix copy_;
  std::vector<std::int64_t> starts_;
  std::vector<std::int32_t> terms_;
  std::vector<double> values_;
};

// The dense terms, and the sparse ones that have an entry.
inline std::vector<Index> terms_in_use(const Design& design) {
  const Csr& csr = design.csr;
  std::vector<char> used(design.sparse_terms, !csr.starts);
  if (csr.starts)
    for (Index e = csr.starts[0]; e < csr.starts[design.rows]; ++e) used[csr.terms[e]] = true;
  std::vector<Index> terms;
  for (Index term = 0, dense = design.dense_terms(); term < design.terms(); ++term)
    if (term < dense || used[term - dense]) terms.push_back(term);
  return terms;
}

}  // namespace fastlogit
