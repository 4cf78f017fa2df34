import pytest
from glioma_common.cases.names import read_name

SPELLINGS = {
    "flair": [
        "p_flair",
        "FLAIR",
        "p-t2f",
        "p_T2-FLAIR",
        "T2_FLAIR_p",
        "p T2Flair ax",
        "p_3DFLAIR",
        "t2_tse_dark-fluid",
    ],
    "t1": [
        "p_t1",
        "p-t1n",
        "sub-1_T1w",
        "T1 pre-contrast",
        "p_T1_no_gd",
        "sub-1_ses-post_T1w",
        "T1_postop",
        "t1_brain",
    ],
    "t1c": [
        *("p_t1ce", "p-t1c", "p_T1Gd", "CT1", "p T1 post-contrast", "sub-1_ce-gad_T1w", "T1+C", "T1_MPRAGE_post"),
        *("p_t1_ce", "ceT1", "T1w_gd_p", "post_contrast_T1", "AX T1 C+", "p_T1POST", "T1-weighted with contrast"),
    ],
    "t2": ["p_t2", "p-t2w", "sub-1_T2w", "T2_p", "患者_T2"],
    "label": ["p_seg", "p-seg", "p_flair_seg", "sub-1_dseg", "p_tumor_mask", "labels"],
    "brain_mask": ["p_brainmask", "sub-1_desc-brain_mask", "t1_bet_mask"],
    "ambiguous": ["p_t1_t2", "T1_FLAIR", "post_T1", "T1ce_pre"],
    None: ["p_adc", "p_t2star", "p_T2_star", "sub-1_T1map", "p_t1_mask", "pat1", "cat2"],
}
SPELLINGS["t1c"] += [
    "T1_postcon",
    "T1_post1",
    "T1_Gd1",
    "T1_mprage_C",
    "T1_enh",
    "T1_CM",
    "T1_con_contraste",
    "T1_增强",
]
SPELLINGS["t1"] += ["T1_ohne_KM", "T1_before_contrast", "T1_C-", "T1_Gd-", "C_t1"]
SPELLINGS["flair"] += ["t2_tirm_tra", "t2_spc_da-fl", "T2_Flair3D"]
SPELLINGS["label"] += ["001_brain_seg"]
SPELLINGS[None] += ["T2_GRE", "t2_fl2d_tra_hemo", "p1_t1c_sub", "p1_T1_pve_0"]


@pytest.mark.parametrize(("name", "role"), [(name, role) for role, names in SPELLINGS.items() for name in names])
def test_names(name, role):
    assert read_name(name).role == role
