/* Finds the built-in function that a call names, by the patterns that builtins.h describes. */
#include "compiler/builtins/builtins.h"

#include <string.h>

static const struct {
  const builtin *rows;
  builtin_family family;
} tables[] = {{scalar_builtins, FAMILY_SCALAR},       {special_builtins, FAMILY_SCALAR},
              {continuous_builtins, FAMILY_DENSITY},  {discrete_builtins, FAMILY_DENSITY},
              {container_builtins, FAMILY_CONTAINER}, {multivariate_builtins, FAMILY_CONTAINER},
              {covariance_builtins, FAMILY_CONTAINER}};

bool builtin_exists(const char *name) {
  for (int i = 0; i < COUNT_OF(tables); i++)
    for (const builtin *row = tables[i].rows; row->name; row++)
      if (strcmp(row->name, name) == 0) return true;
  return false;
}

/* Stan 2.39's other functions. Those of distributions and transforms are known by their endings. */
bool builtin_is_left_out(const char *name) {
  static const char names[] =
      "algebra_solver algebra_solver_newton arg bessel_first_kind bessel_second_kind "
      "complex_schur_decompose complex_schur_decompose_t complex_schur_decompose_u conj "
      "csr_extract csr_extract_u csr_extract_v csr_extract_w csr_to_dense_matrix dae dae_tol "
      "eigendecompose eigendecompose_sym eigenvalues eigenvalues_sym eigenvectors eigenvectors_sym "
      "falling_factorial fft fft2 generalized_inverse generate_laplace_options "
      "get_imag get_real hmm_hidden_state_prob hypergeometric_1F0 hypergeometric_2F1 "
      "hypergeometric_3F2 hypergeometric_pFq integrate_1d inv_fft inv_fft2 inv_inc_beta "
      "lambert_w0 lambert_wm1 lmgamma log_modified_bessel_first_kind map_rect "
      "modified_bessel_first_kind modified_bessel_second_kind "
      "norm polar proj qr qr_Q qr_R qr_thin qr_thin_Q qr_thin_R quantile "
      "rank reduce_sum reduce_sum_static rising_factorial "
      "singular_values solve_newton solve_newton_tol solve_powell solve_powell_tol sort_asc "
      "sort_desc sort_indices_asc sort_indices_desc std_normal_log_qf svd svd_U svd_V to_complex "
      "wiener_lccdf_unnorm wiener_lcdf_unnorm";
  const char *ending = strrchr(name, '_');
  return word_is_in(name, names) || strncmp(name, "laplace_", strlen("laplace_")) == 0 ||
         (ending && word_is_in(ending, "_lpdf _lpmf _cdf _lcdf _lccdf _rng _constrain _unconstrain "
                                       "_jacobian"));
}

bool builtin_left_out_takes_ints(const char *name) {
  return word_is_in(name, "bessel_first_kind bessel_second_kind falling_factorial lambert_w0 "
                          "lambert_wm1 lmgamma log_modified_bessel_first_kind "
                          "modified_bessel_first_kind modified_bessel_second_kind rank "
                          "rising_factorial sort_asc sort_desc sort_indices_asc sort_indices_desc "
                          "std_normal_log_qf");
}

/* The type that a letter stands for, or void if it stands for several. */
static lang_type type_of_letter(char letter) {
  static const char letters[] = "irvwmIRVW";
  const char *found = strchr(letters, letter);
  if (!found) return letter == 'T' ? (lang_type){LANG_REAL, 2} : type_of(LANG_VOID);
  int place = (int)(found - letters);
  return (lang_type){(lang_base)(place % (LANG_MATRIX + 1)), place / (LANG_MATRIX + 1)};
}

static bool fits_one_of(lang_type type, const char *letters) {
  for (; *letters; letters++)
    if (type_converts(type, type_of_letter(*letters))) return true;
  return false;
}

static bool fits(lang_type type, char letter) {
  if (type_is_tuple(type)) return type.array_rank > 0 && (letter == 'a' || letter == '*');
  switch (letter) {
  case '*':
    return true;
  case 'a':
    return type.array_rank > 0;
  case 'N':
    return type.base == LANG_INT;
  case 'x':
    return fits_one_of(type, "vwR");
  case 'k':
    return fits_one_of(type, "vwm");
  case 'c':
    return fits_one_of(type, "vwmR");
  case 'f':
    return type.array_rank == 0;
  case 'B':
    return type.array_rank > 0 && type.base <= LANG_REAL;
  case 'l':
    return fits_one_of(type, "vw");
  case 's':
    return fits_one_of(type, "rvwR");
  case 'u':
    return fits_one_of(type, "vwVW");
  case 'g':
    return fits_one_of(type, "rv");
  case 'h':
    return fits_one_of(type, "wm");
  case 'n':
    return fits_one_of(type, "iI");
  default:
    return type_converts(type, type_of_letter(letter));
  }
}

static bool find_result(const expression *call, char letter, lang_type *result) {
  expression *const *operands = call->operands;
  switch (letter) {
  case '1':
  case '2':
    *result = operands[letter - '1']->type;
    return true;
  case 'A':
    *result = operands[0]->type;
    result->array_rank += call->operand_count - 1;
    return true;
  case 'E':
    *result = (lang_type){operands[0]->type.base, 1};
    return true;
  case 'j':
    *result = operands[0]->type;
    return type_join(result, operands[1]->type);
  case 'e':
    *result = type_of(LANG_REAL);
    for (int i = 0; i < call->operand_count; i++) {
      if (type_is_scalar(operands[i]->type)) continue;
      if (type_is_scalar(*result)) *result = type_promoted(operands[i]->type);
      if (!type_converts(operands[i]->type, *result)) return false;
    }
    return true;
  default:
    *result = letter == '!' ? type_of(LANG_OTHER) : type_of_letter(letter);
    return true;
  }
}

/* How many arguments the first pattern that fits promotes, or -1 if none fits. */
static int match(const expression *call, const char *patterns, lang_type *result) {
  while (*patterns) {
    int count = (int)strcspn(patterns, ":");
    int promotions = 0;
    bool all_fit = count == call->operand_count;
    for (int i = 0; all_fit && i < count; i++) {
      all_fit = fits(call->operands[i]->type, patterns[i]);
      promotions += call->operands[i]->type.base == LANG_INT && strchr("rRTxcsfg", patterns[i]);
    }
    if (all_fit && find_result(call, patterns[count + 1], result)) return promotions;
    patterns += count + 2;
    patterns += *patterns == ' ';
  }
  return -1;
}

/* The operator / solves by a matrix, which the function divide does not. */
static bool is_right_solve(const expression *call) {
  return call->symbol && strcmp(call->name, "divide") == 0 && fits(call->operands[0]->type, 'h') &&
         fits(call->operands[1]->type, 'm');
}

int builtin_resolve(expression *call) {
  const char *name = is_right_solve(call) ? "mdivide_right" : call->name;
  for (int i = 0; i < COUNT_OF(tables); i++)
    for (const builtin *row = tables[i].rows; row->name; row++) {
      if (strcmp(row->name, name) != 0) continue;
      int promotions = match(call, row->signatures, &call->type);
      if (promotions < 0) continue;
      call->builtin = row;
      call->family = tables[i].family;
      return promotions;
    }
  return -1;
}

const char *builtin_formal(const builtin *row, int which) {
  const char *at = row->formals ? row->formals : "a, b, c, d, e, f, g, h";
  for (; which > 0; which--) at += strcspn(at, ",") + 2;
  return at;
}

const char *builtin_formal_name(lang_job *job, const builtin *row, int which) {
  const char *formal = builtin_formal(row, which);
  return job_copy(job, formal, strcspn(formal, " ,"));
}

lang_type builtin_formal_type(const expression *call, int which) {
  lang_type type = call->operands[which]->type;
  if (call->family == FAMILY_CONTAINER) return type;
  return type_of(type.base == LANG_INT && call->type.base == LANG_INT ? LANG_INT : LANG_REAL);
}
